// SPDX-License-Identifier: MIT
// The events behind a counter handle, and how read() gets their values.
#pragma once

#include <perf_counter.h>

#include <vector>

#include "core/event.hpp"
#include "events/cores.hpp"
#include "events/names.hpp"

namespace perfrecord::counter {

using Events = std::vector<events::Named>;

// The groups that together count `wanted` wherever the thread may run: one, or on a hybrid machine
// one for each kind of core among `allowed_cpus`.
std::vector<Events> plan_groups(const Events& wanted, const std::vector<events::CorePmu>& pmus,
                                const std::vector<int>& allowed_cpus);

// True if the thread may move between kinds of core. It could then do so between finding its
// register and reading it, also where its events are of one kind only.
bool spans_kinds(const std::vector<events::CorePmu>& pmus, const std::vector<int>& allowed_cpus);

// Adds what one more kind of core has counted. Each group is enabled all the time, and runs while
// the thread is on its kind.
void merge(perf_counter_value& total, const perf_counter_value& part);

// Events of the calling thread that are scheduled together. They begin disabled.
class Group {
 public:
  explicit Group(const Events& events);

  [[nodiscard]] const std::vector<core::Event>& events() const { return events_; }
  // 0 or -errno. Safe in a signal handler.
  int read_and_merge(perf_counter_value* totals) const;
  [[nodiscard]] int set_enabled(bool enabled) const;

 private:
  std::vector<core::Event> events_;
};

}  // namespace perfrecord::counter
