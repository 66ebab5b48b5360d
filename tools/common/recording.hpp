// SPDX-License-Identifier: GPL-2.0
// One pass over a recording, as report, slice and export make it.
#pragma once

#include <functional>

#include "common/reader.hpp"

namespace tools {

struct Pass {
  uint64_t markers = 0;
  uint64_t samples = 0;  // of other events
  Words warnings;
};

// Visits the records in time order. If that takes long, it shows progress on stderr.
Pass read_recording(Reader& reader, const std::function<void(const Entry&)>& visit);

void print_warnings(const Words& warnings);

}  // namespace tools
