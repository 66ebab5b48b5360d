// SPDX-License-Identifier: MIT
// What a struct perf_counter holds.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "counter/group.hpp"
#include "counter/sequence.hpp"

namespace perfrecord::counter {

using Reader = int (*)(perf_counter*, uint64_t*);

// Handles every case, and installs a shorter reader for the next time where there is one.
int read_any(perf_counter* counter, uint64_t* values);

// True if the administrator has forbidden direct reads. Safe in a signal handler.
bool access_is_off();

// Values of perf_counter::owner that are no thread's.
constexpr uintptr_t kForked = 0;
constexpr uintptr_t kOwnerExited = 1;

}  // namespace perfrecord::counter

// A handle straddles two pages. `owner` is alone on the first, which the kernel wipes in a forked
// child: there the thread pointer is the same, but the control pages are gone. So one comparison
// covers threads and forks, those that bypass pthread_atfork() too.
struct perf_counter {
  std::atomic<uintptr_t> owner;
  perfrecord::counter::Page* pages[PERF_COUNTER_MAX] = {};
  std::atomic<perfrecord::counter::Reader> reader = perfrecord::counter::read_any;

  size_t size = 0;
  std::vector<perfrecord::counter::Group> groups;
  // PERF_COUNTER_DIRECT, or why this handle can never be read directly.
  int obstacle = PERF_COUNTER_DIRECT;
  // Why the index has been 0 since the last direct read; PERF_COUNTER_DIRECT until that is known.
  std::atomic<int> why_unscheduled = PERF_COUNTER_DIRECT;
  // Keeps the memory until perf_counter_close().
  std::shared_ptr<perf_counter> self;
};
