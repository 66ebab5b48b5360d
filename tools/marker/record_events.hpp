// SPDX-License-Identifier: GPL-2.0
// What `record` asks of the recorder.
#pragma once

#include "marker/commands.hpp"
#include "record/settings.hpp"

namespace marker_tool {

// The user's events, and those that `report --slowest` needs. The notes name what this user or
// kernel cannot have.
perfrecord::record::Settings settings_for(const RecordOptions& options);

}  // namespace marker_tool
