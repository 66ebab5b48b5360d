// SPDX-License-Identifier: GPL-2.0
// One pass over a recording, as report, slice and export make it.
#pragma once

#include <functional>

#include "common/reader.hpp"
#include "marker/commands.hpp"

namespace marker_tool {

struct Pass {
  uint64_t markers = 0;
  uint64_t samples = 0;  // of other events
  Words warnings;
};

// Visits the records in time order. If that takes long, it shows progress on stderr.
Pass read_recording(data::Reader& reader, const std::function<void(const data::Entry&)>& visit);

void print_warnings(const Words& warnings);

// Throws Error if writing `output` would destroy `input`.
void refuse_same_file(const std::string& input, const std::string& output);

// Three or four digits and a unit, such as "12.3 ms".
std::string show_duration(uint64_t nanoseconds);

}  // namespace marker_tool
