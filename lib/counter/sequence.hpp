// SPDX-License-Identifier: MIT
// The protocol of a direct read. `Cpu` supplies the instructions, so that tests can script them:
//   uint64_t counter(uint32_t index)   the register that the control page's index names
//   uint64_t clock()                   the time-stamp counter
//
// The kernel updates a thread's control page on that thread's CPU, in an interrupt or a context
// switch, so compiler barriers are enough. That is also why no other thread may do this.
#pragma once

#include <perf_counter.h>
#include <perf_marker_abi.h>

#include <atomic>
#include <cstdint>
#include <span>

namespace perfrecord::counter {

using Page = const volatile perf_event_mmap_page;

inline void barrier() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// Intel's top-down metrics share one register, as fractions that only the kernel turns into counts.
// Their rdpmc number, which is the index less 1, has bit 29.
constexpr bool is_packed(uint32_t index) {
  return (index - 1) & 1U << 29;
}

// The kernel starts a counter below zero, to be interrupted when it wraps.
inline uint64_t sign_extend(uint64_t raw, unsigned width) {
  const unsigned unused = -width & 63;
  return static_cast<int64_t>(raw << unused) >> unused;
}

inline uint64_t scale(uint64_t count, uint64_t enabled, uint64_t running) {
  if (!running) return 0;
  if (running >= enabled) return count;
  const auto scaled = static_cast<unsigned __int128>(count) * enabled / running;
  return scaled > UINT64_MAX ? UINT64_MAX : static_cast<uint64_t>(scaled);
}

// Nanoseconds since the page's times were written.
inline uint64_t time_since_update(Page& page, uint64_t cycles) {
  if (page.cap_user_time_short) {
    cycles = page.time_cycles + ((cycles - page.time_cycles) & page.time_mask);
  }
  const auto product = static_cast<unsigned __int128>(cycles) * page.time_mult;
  return page.time_offset + static_cast<uint64_t>(product >> (page.time_shift & 63));
}

// One attempt at one counter whose page showed `lock`. False if the page has changed since.
template <typename ReadRegister>
[[gnu::always_inline]] inline bool try_count(Page& page, uint32_t lock, unsigned width,
                                             ReadRegister read_register, uint64_t& count) {
  barrier();
  const uint64_t offset = page.offset;
  count = offset + sign_extend(read_register(), width);
  barrier();
  return page.lock == lock;
}

// Reads a group, again and again until no page has changed from the first register to the last.
// The times are the leader's, and are read only if `timed`. Returns an enum perf_counter_how;
// `values` mean nothing unless that is PERF_COUNTER_DIRECT.
template <typename Cpu>
int read_group(std::span<Page* const> pages, Cpu&& cpu, bool timed, perf_counter_value* values) {
  uint32_t locks[PERF_COUNTER_MAX];
  for (;;) {
    bool stable = true;
    for (size_t i = 0; i < pages.size(); ++i) {
      Page& page = *pages[i];
      locks[i] = page.lock;
      barrier();
      // With index 0 the offset may be stale, and the register is another event's or faults.
      const uint32_t index = page.index;
      if (!page.cap_user_rdpmc) return PERF_COUNTER_UNSUPPORTED;
      if (!index) return PERF_COUNTER_NOT_SCHEDULED;
      if (is_packed(index)) return PERF_COUNTER_UNSUPPORTED;
      const auto read_register = [&] { return cpu.counter(index); };
      stable &= try_count(page, locks[i], page.pmc_width, read_register, values[i].count);
    }
    if (timed) {
      Page& leader = *pages[0];
      if (!leader.cap_user_time) return PERF_COUNTER_NO_CLOCK;
      const uint64_t passed = time_since_update(leader, cpu.clock());
      const uint64_t enabled = leader.time_enabled + passed;
      const uint64_t running = leader.time_running + passed;
      for (size_t i = 0; i < pages.size(); ++i) {
        values[i].enabled = enabled;
        values[i].running = running;
      }
    }
    barrier();
    for (size_t i = 0; i < pages.size(); ++i) stable &= pages[i]->lock == locks[i];
    if (stable) return PERF_COUNTER_DIRECT;
  }
}

}  // namespace perfrecord::counter
