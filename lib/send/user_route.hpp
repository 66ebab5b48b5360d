// SPDX-License-Identifier: MIT
// Sends a marker by every route that is open. The common case of the user route is inline.
#pragma once

#include <cerrno>
#include <cstring>

#include "send/routes.hpp"

#pragma GCC visibility push(hidden)

namespace perfrecord::marker {

// These must not be stamped before the marker of the thread that handed the span over.
constexpr bool follows_other_threads(uint64_t type) {
  return type == PERF_MARKER_TYPE_SPAN_END || type == PERF_MARKER_TYPE_SPAN_ENTER;
}

struct Outgoing {
  uint64_t type;
  const void* data;
  size_t size;
  const void* site;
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
  bool busy;                     // a signal handler that finds it set leaves the pens alone
  const volatile uint32_t* cpu;  // kept up to date by the kernel; null without rseq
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

// What the first page of memory is to the kernel's route; other bad pointers fault.
constexpr uintptr_t kLowestAddress = 4096;

[[gnu::always_inline]] inline void set_busy(bool busy) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  sender.busy = busy;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

[[gnu::always_inline]] inline bool kernel_listens() {
  return __atomic_load_n(routes.kernel_listens.load(std::memory_order_relaxed), __ATOMIC_RELAXED);
}

int send_to_kernel(uint64_t type, const void* data, size_t size, unsigned long target);

// Every case: any size and clock, any number of routes, a new thread or chunk, a signal handler.
int send_generally(uint64_t type, const void* data, size_t size, const void* site);

// True if the first area is the only route, and this thread may write to it.
[[gnu::always_inline]] inline bool is_plain(size_t areas, const void* data) {
  return areas == 1 && !kernel_listens() && !sender.busy &&
         reinterpret_cast<uintptr_t>(data) >= kLowestAddress;
}

// Call it while busy, or a handler could take the room meanwhile.
[[gnu::always_inline]] inline bool first_pen_takes(size_t size) {
  return entry_bytes(size) <= sender.pens[0].room &&
         sender.epoch == process->epoch.load(std::memory_order_relaxed);
}

// Fills in all but the payload and the time. The pen has room.
[[gnu::always_inline]] inline Entry& begin_entry(const Sender& who, Pen& pen, Clock clock,
                                                 uint32_t cpu, const Outgoing& marker) {
  auto& entry = *reinterpret_cast<Entry*>(pen.chunk->entries + (Chunk::kRoom - pen.room));
  pen.room -= entry_bytes(marker.size);
  entry.type = marker.type;
  entry.ip = reinterpret_cast<uintptr_t>(marker.site);
  entry.pid = who.pid;
  entry.tid = who.tid;
  entry.cpu = cpu;
  entry.size = marker.size;
  entry.clock = clock;
  entry.is_name = false;
  return entry;
}

// The recorder's CPU was the last to have a reused chunk's lines.
[[gnu::always_inline]] inline void prefetch_ahead(const char* from) {
  constexpr size_t kAhead = 1024;
#ifdef __x86_64__
  asm("prefetchw %c1(%0)" : : "r"(from), "i"(kAhead));
#else
  asm("prfm pstl1keep, [%0, %1]" : : "r"(from), "i"(kAhead));
#endif
}

[[gnu::always_inline]] inline void publish(const Pen& pen) {
  pen.chunk->used.store(Chunk::kRoom - pen.room, std::memory_order_release);
}

// 0 or -errno. It leaves errno alone. The case that it handles itself calls no function.
[[gnu::always_inline]] inline int send(const Outgoing& marker) {
  const size_t size = marker.size;
  const size_t areas = routes.area_count.load(std::memory_order_acquire);
  if (!areas) return send_to_kernel(marker.type, marker.data, size, 0);
  if (size - 16 <= 16 && is_plain(areas, marker.data) &&
      routes.areas[0].header->clock.load(std::memory_order_relaxed) == Clock::kCounter) [[likely]] {
    set_busy(true);
    if (first_pen_takes(size) && sender.cpu) [[likely]] {
      Pen pen = sender.pens[0];
      Entry& entry = begin_entry(sender, pen, Clock::kCounter, *sender.cpu, marker);
      sender.pens[0].room = pen.room;
      auto* const to = reinterpret_cast<char*>(&entry + 1);
      const auto* const from = static_cast<const char*>(marker.data);
      memcpy(to, from, 16);
      memcpy(to + size - 16, from + size - 16, 16);
      prefetch_ahead(to);
      entry.time = read_counter(marker.ordered);
      publish(pen);
      set_busy(false);
      return 0;
    }
    set_busy(false);
  }
  return send_generally(marker.type, marker.data, size, marker.site);
}

}  // namespace perfrecord::marker

#pragma GCC visibility pop
