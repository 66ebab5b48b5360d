// SPDX-License-Identifier: GPL-2.0
// Times as people read and write them.
#pragma once

#include <cstdint>
#include <string>

namespace tools {

// Three or four digits and a unit, such as "12.3 ms".
std::string show_duration(uint64_t nanoseconds);

}  // namespace tools
