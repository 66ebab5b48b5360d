// SPDX-License-Identifier: MIT
#include "counter/group.hpp"

#include <unistd.h>

#include <algorithm>

namespace perfrecord::counter {
namespace {

[[noreturn]] void explain(const core::Error& error, const events::Named& event, bool leader) {
  std::string why = error.what();
  if (error.code() == ENOENT || error.code() == ENODEV) {
    why = "no PMU here has it; in a virtual machine pass the PMU through, or count task-clock";
  } else if (error.code() == EINVAL && !leader) {
    why = "the PMU cannot count it together with the events before it; open fewer at once";
  }
  throw core::Error(error.code(), "cannot count " + events::quote(event.name) + ": " + why);
}

bool runs_on(const events::CorePmu& pmu, const std::vector<int>& allowed_cpus) {
  return std::any_of(allowed_cpus.begin(), allowed_cpus.end(),
                     [&](int cpu) { return pmu.has(cpu); });
}

}  // namespace

std::vector<Events> plan_groups(const Events& wanted, const std::vector<events::CorePmu>& pmus,
                                const std::vector<int>& allowed_cpus) {
  const auto generic = [](auto& event) { return events::is_generic(event.attr); };
  const auto bound = [&](auto& event) {
    return !generic(event) && events::is_hardware(event.attr, pmus);
  };
  // An event of one kind of core ties its whole group to that kind.
  if (pmus.size() < 2 || std::none_of(wanted.begin(), wanted.end(), generic) ||
      std::any_of(wanted.begin(), wanted.end(), bound)) {
    return {wanted};
  }
  std::vector<Events> groups;
  for (const events::CorePmu& pmu : pmus) {
    if (!runs_on(pmu, allowed_cpus)) continue;
    for (events::Named& event : groups.emplace_back(wanted)) {
      event.attr = events::on_pmu(event.attr, pmu);
    }
  }
  if (groups.empty()) return {wanted};
  return groups;
}

bool spans_kinds(const std::vector<events::CorePmu>& pmus, const std::vector<int>& allowed_cpus) {
  return std::count_if(pmus.begin(), pmus.end(),
                       [&](const events::CorePmu& pmu) { return runs_on(pmu, allowed_cpus); }) > 1;
}

void merge(perf_counter_value& total, const perf_counter_value& part) {
  total.count += part.count;
  total.running += part.running;
  // The groups are read one after the other, so the sum may be a little ahead.
  total.enabled = std::max({total.enabled, part.enabled, total.running});
}

Group::Group(const Events& events) {
  for (const events::Named& event : events) {
    const bool leader = events_.empty();
    perf_event_attr attr = event.attr;
    attr.disabled = leader;
    attr.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    try {
      events_.push_back(events::open_event(attr, {.group = leader ? -1 : events_[0].fd()}));
    } catch (const core::Error& error) {
      explain(error, event, leader);
    }
  }
}

int Group::read_and_merge(perf_counter_value* totals) const {
  struct {
    uint64_t size, enabled, running, counts[PERF_COUNTER_MAX];
  } result;
  const ssize_t got = read(events_[0].fd(), &result, sizeof result);
  // A pinned event that lost its place on the PMU reads as empty.
  if (got <= 0) return got ? -errno : -ENODATA;
  for (size_t i = 0; i < events_.size(); ++i) {
    merge(totals[i], {result.counts[i], result.enabled, result.running, 0});
  }
  return 0;
}

int Group::set_enabled(bool enabled) const {
  return events_[0].try_control(enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
}

}  // namespace perfrecord::counter
