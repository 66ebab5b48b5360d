// SPDX-License-Identifier: MIT
// The PMUs of a machine whose CPUs are of several kinds. An event counts on one kind only.
#pragma once

#include <perf_marker_abi.h>

#include <cstdint>
#include <string>
#include <vector>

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

}  // namespace perfrecord::events
