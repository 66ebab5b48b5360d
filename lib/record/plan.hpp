// SPDX-License-Identifier: MIT
// Finds out which events this machine can give a recording, and on which CPUs.
#pragma once

#include <map>
#include <vector>

#include "data/writer.hpp"
#include "record/settings.hpp"

namespace perfrecord::record {

struct PlannedEvent {
  data::EventInfo info;  // as the file describes it
  std::map<int, perf_event_attr> by_cpu;
};

struct Plan {
  // Those that are offline now too, since a thread may run there later.
  std::vector<int> cpus;
  // The sampled events, then the marker listener if there is one. They begin disabled.
  std::vector<PlannedEvent> events;
  // Reports mappings and threads. It is always on: a library may be loaded between regions.
  perf_event_attr tracker;
  // Records nothing, and owns a ring.
  perf_event_attr ring_owner;
};

// Tries each event on the calling thread. Adds to settings.notes; throws core::Error.
Plan make_plan(Settings& settings);

}  // namespace perfrecord::record
