// SPDX-License-Identifier: MIT
// A recording's settings, from the options struct, the environment and the defaults.
#pragma once

#include <perf_record.h>

#include <string>
#include <vector>

#include "core/sys.hpp"
#include "events/names.hpp"

namespace perfrecord::record {

enum class CallGraph { kNone, kFramePointers, kDwarf };

struct Settings {
  std::string output;
  std::vector<events::Named> events;
  uint64_t freq = 0;  // exactly one of these two is set
  uint64_t period = 0;
  CallGraph call_graph = CallGraph::kNone;
  uint32_t stack_bytes = 0;
  bool markers = true;
  size_t ring_pages = 0;  // a power of two

  // What the user calls the settings that can turn out to be bad only later.
  std::string output_source;
  std::string events_source;
  // Lines for perf_record_notes(). Whatever else departs from the request adds its own.
  std::string notes;
};

// `options` may be null. Throws a core::Error that names the bad setting.
Settings read_settings(const perf_record_options* options);

// Runs `action`, and puts `source` in front of its error.
template <typename Action>
auto blame(const std::string& source, Action&& action) {
  try {
    return action();
  } catch (const core::Error& error) {
    throw core::Error(error.code(), source + ": " + error.what());
  }
}

}  // namespace perfrecord::record
