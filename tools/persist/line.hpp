// SPDX-License-Identifier: GPL-2.0
// A record as one line of text that is safe on a terminal.
#pragma once

#include "persist/commands.hpp"
#include "persist/reader.hpp"
#include "persist/tracepoints.hpp"

namespace tools::persist {

// "TIME [CPU] PID/TID EVENT: FIELDS\n". `time` stands in for a record that has none of its own.
std::string format_line(const Reader& reader, core::Record record, uint64_t time,
                        TracepointPrinter& tracepoints);

}  // namespace tools::persist
