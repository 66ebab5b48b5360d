// SPDX-License-Identifier: MIT
// The user route's memory, which senders share with one recorder.
//
// An area is a pool of chunks. A thread owns one chunk at a time and appends entries to it; the
// recorder follows, and frees the chunk once it is full and read. So each thread's ring grows and
// shrinks with its backlog, and an idle thread holds one chunk. Neither side ever waits.
//
// A program and its recorder may be of different releases: change kMagic with the layout.
#pragma once

#include <perf_marker.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace perfrecord::marker {

// Lists the areas of a program's recorders, each as "PID:DESCRIPTOR:INODE,".
constexpr char kAreaVariable[] = "PERF_MARKER_AREAS";
constexpr size_t kMaxInheritedAreas = 3;

constexpr uint64_t kMagic = 0x31'4145'5241'4d50;  // "PMAREA1"
constexpr size_t kChunkBytes = 32 << 10;
constexpr size_t kMaxChunks = 32768;
constexpr size_t kDefaultChunks = 4096;

enum class Clock : uint8_t { kOff, kCounter, kMonotonic };

struct Entry {
  uint64_t time;
  uint64_t type;
  uint64_t ip;
  uint32_t pid;
  uint32_t tid;
  uint32_t cpu;
  uint16_t size;  // of the payload, which follows and is padded to 8 bytes
  Clock clock;
  uint8_t is_name;  // the payload is the thread's name, and no marker
};

constexpr size_t entry_bytes(size_t payload) {
  return (sizeof(Entry) + payload + 7) & ~size_t{7};
}

struct Chunk {
  static constexpr size_t kRoom = kChunkBytes - 8;
  // The owner's release publishes whole entries. The recorder zeroes it when it frees the chunk.
  std::atomic<uint64_t> used;
  char entries[kRoom];
};
static_assert(sizeof(Chunk) == kChunkBytes && entry_bytes(PERF_MARKER_PAYLOAD_MAX) < Chunk::kRoom);

// A chunk's state is one of these, or an Owner. Whoever gives a chunk up does so with a release.
constexpr uint64_t kFree = 0;
constexpr uint64_t kParked = 1;  // partly filled; any thread may go on with it
constexpr uint64_t kFull = 2;

struct Owner {
  uint64_t image : 19;   // changes at exec, where the ids do not
  uint64_t visible : 1;  // the ids are of the recorder's pid namespace
  uint64_t tid : 22;
  uint64_t pid : 22;
};

struct AreaHeader {
  uint64_t magic;
  uint64_t pid_namespace;  // the recorder's, by inode; 0 if it is within the sending process
  std::atomic<Clock> clock;

  alignas(64) std::atomic<uint64_t> lost;
  std::atomic<uint64_t> returns;       // changes whenever a chunk becomes available
  std::atomic<uint64_t> has_stranger;  // a sender is in another pid namespace

  alignas(4096) std::atomic<uint64_t> states[kMaxChunks];
};

// A mapping. Its size is kept out of it, where no other process can change it.
struct Area {
  AreaHeader* header;
  size_t chunks;

  static constexpr size_t bytes_for(size_t chunks) {
    return sizeof(AreaHeader) + chunks * kChunkBytes;
  }
  [[nodiscard]] Chunk& chunk(size_t index) const {
    return reinterpret_cast<Chunk*>(header + 1)[index];
  }
};

// The CPU's counter. Unless `ordered`, it may be read before an earlier load has completed.
[[gnu::always_inline]] inline uint64_t read_counter([[maybe_unused]] bool ordered) {
#ifdef __x86_64__
  if (ordered) __builtin_ia32_lfence();
  return __builtin_ia32_rdtsc();
#else
  uint64_t ticks;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
  return ticks;
#endif
}

}  // namespace perfrecord::marker
