// SPDX-License-Identifier: MIT
// The PMUs of a machine whose CPUs are of several kinds. An event counts on one kind only.
#pragma once

#include <perf_marker_abi.h>

#include <cstdint>
#include <string>
#include <vector>

#include "core/event.hpp"

namespace perfrecord::events {

struct CorePmu {
  uint32_t type;
  std::vector<int> cpus;

  [[nodiscard]] bool has(int cpu) const;
};

// By rising type. Fewer than two unless the machine is hybrid; x86 then lists none.
std::vector<CorePmu> core_pmus(const std::string& devices = "/sys/bus/event_source/devices");

// True for the events that every kind of core has under one number, such as cycles.
bool is_generic(const perf_event_attr& attr);

// True if a CPU's own PMU counts it.
bool is_hardware(const perf_event_attr& attr, const std::vector<CorePmu>& pmus);

// Binds a generic event to `pmu`. Others are returned as they are.
perf_event_attr on_pmu(perf_event_attr attr, const CorePmu& pmu);

// Returns open(attr). Some PMUs refuse exclude_guest, and Apple's refuses an event without it.
template <typename Open>
auto open_for_pmu(perf_event_attr attr, Open&& open) {
  try {
    return open(attr);
  } catch (const core::Error& error) {
    if (error.code() != EOPNOTSUPP || attr.exclude_guest || attr.exclude_host) throw;
  }
  attr.exclude_guest = 1;
  return open(attr);
}

inline core::Event open_event(const perf_event_attr& attr, const core::Scope& scope = {}) {
  return open_for_pmu(attr, [&](const perf_event_attr& one) { return core::Event(one, scope); });
}

}  // namespace perfrecord::events
