// SPDX-License-Identifier: MIT
// Sends a marker by every route that is open. The common case of the user route is inline.
#pragma once

#include <sched.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include "send/routes.hpp"

#pragma GCC visibility push(hidden)

namespace perfrecord::marker {

struct Outgoing {
  uint64_t type;
  const void* data;
  size_t size;
  const void* site;
  // It may have to follow another thread's marker, as the end of a span does.
  bool ordered = false;
};

// A thread's place in one area. With no chunk there is no room.
struct Pen {
  Chunk* chunk;
  size_t room;
  uint64_t empty_at;  // 1 + the area's `returns` when it last had no chunk to give
};

struct Sender {
  uint32_t pid;
  uint32_t tid;
  uint32_t epoch;
  bool busy;  // a signal handler that finds it set leaves the pens alone
  Pen pens[kMaxAreas];
};

// The kernel zeroes this in a forked child, whose pens are still its parent's.
struct Process {
  std::atomic<uint32_t> epoch;
  std::atomic<uint64_t> pid_namespace;
  std::atomic<uint64_t> touched[kMaxAreas][kMaxChunks / 64];
};

// Any other model may allocate at a thread's first use, which a signal handler must not.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Sender sender;
extern Process* process;

// Call it before adding an area to the routes. False if there is no memory.
bool prepare_user_route(Area area);

// Every case: any number of areas and routes, a new thread or process, a full chunk, a handler.
int send_slowly(uint64_t type, const void* data, size_t size, const void* site);

// What the first page of memory is to the kernel's route; other bad pointers fault.
constexpr uintptr_t kLowestAddress = 4096;

[[gnu::always_inline]] inline void copy_payload(char* to, const void* data, size_t size) {
  const auto* const from = static_cast<const char*>(data);
  if (size - 16 <= 16) {
    memcpy(to, from, 16);
    memcpy(to + size - 16, from + size - 16, 16);
  } else if (size) {
    memcpy(to, from, size);
  }
}

// The pen has room.
[[gnu::always_inline]] inline void append(Pen& pen, uint32_t pid, uint32_t tid, Clock clock,
                                          const Outgoing& marker, bool is_name = false) {
  const size_t offset = Chunk::kRoom - pen.room;
  pen.room -= entry_bytes(marker.size);
  auto* const entry = reinterpret_cast<Entry*>(pen.chunk->entries + offset);
  entry->type = marker.type;
  entry->ip = reinterpret_cast<uintptr_t>(marker.site);
  entry->pid = pid;
  entry->tid = tid;
  entry->size = marker.size;
  entry->clock = clock;
  entry->is_name = is_name;
  copy_payload(reinterpret_cast<char*>(entry + 1), marker.data, marker.size);
  entry->cpu = sched_getcpu();
  if (clock == Clock::kCounter) [[likely]] {
    entry->time = read_counter(marker.ordered);
  } else {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    entry->time = now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
  }
  pen.chunk->used.store(Chunk::kRoom - pen.room, std::memory_order_release);
}

[[gnu::always_inline]] inline void set_busy(bool busy) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  sender.busy = busy;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

[[gnu::always_inline]] inline bool kernel_listens() {
  return __atomic_load_n(routes.kernel_listens.load(std::memory_order_relaxed), __ATOMIC_RELAXED);
}

int send_to_kernel(uint64_t type, const void* data, size_t size, unsigned long target);

// 0 or -errno. It leaves errno alone.
[[gnu::always_inline]] inline int send(const Outgoing& marker) {
  if (marker.size > PERF_MARKER_PAYLOAD_MAX) [[unlikely]]
    return -EMSGSIZE;
  const size_t areas = routes.area_count.load(std::memory_order_acquire);
  if (!areas) return send_to_kernel(marker.type, marker.data, marker.size, 0);
  if (areas == 1 && !kernel_listens() && !sender.busy &&
      reinterpret_cast<uintptr_t>(marker.data) >= kLowestAddress) [[likely]] {
    const Clock clock = routes.areas[0].header->clock.load(std::memory_order_relaxed);
    if (clock == Clock::kOff) [[unlikely]]
      return 0;
    set_busy(true);
    if (entry_bytes(marker.size) <= sender.pens[0].room &&
        sender.epoch == process->epoch.load(std::memory_order_relaxed)) [[likely]] {
      append(sender.pens[0], sender.pid, sender.tid, clock, marker);
      set_busy(false);
      return 0;
    }
    set_busy(false);
  }
  return send_slowly(marker.type, marker.data, marker.size, marker.site);
}

}  // namespace perfrecord::marker

#pragma GCC visibility pop
