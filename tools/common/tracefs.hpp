// SPDX-License-Identifier: GPL-2.0
// Where tracefs is, and what it says about tracepoints, which are named SYSTEM:EVENT.
#pragma once

#include "common/base.hpp"

namespace tools {

// Empty if it cannot be read.
std::string tracing_file(const std::string& path);

// The rest throw core::Error.

// Mounts it if need be.
std::string find_tracefs();
uint64_t tracepoint_id(const std::string& event);
std::string tracepoint_format(const std::string& event);
// The section of perf.data that describes these tracepoints.
std::string tracing_data(const Words& events);

}  // namespace tools
