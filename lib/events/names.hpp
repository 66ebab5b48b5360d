// SPDX-License-Identifier: MIT
// Event names, as libpfm4 knows them.
#pragma once

#include <perf_marker_abi.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace perfrecord::events {

struct Named {
  std::string name;
  perf_event_attr attr;  // what to count and in which modes; nothing about sampling
};

// "cycles, page-faults" gives two events, of user mode unless `kernel_too` or a name has :k. Throws
// core::Error for an unknown name, an empty list or more than `limit` names.
std::vector<Named> parse(std::string_view list, size_t limit, bool kernel_too = false);

// A user-mode event that needs no look-up.
perf_event_attr plain_attr(uint32_t type, uint64_t config);

// A user's text in a message: escaped, in quotes and cut short if it is long.
std::string quote(std::string_view text);

}  // namespace perfrecord::events
