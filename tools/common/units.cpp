// SPDX-License-Identifier: GPL-2.0
#include "common/units.hpp"

#include "common/base.hpp"

namespace tools {

std::string show_duration(uint64_t nanoseconds) {
  if (nanoseconds < 1000) return std::to_string(nanoseconds) + " ns";
  constexpr const char* kUnits[] = {"us", "ms", "s"};
  double value = static_cast<double>(nanoseconds) / 1000;
  size_t unit = 0;
  for (; value >= 1000 && unit + 1 < std::size(kUnits); ++unit) value /= 1000;
  return core::strf("%.*f %s", value < 10 ? 2 : 1, value, kUnits[unit]);
}

}  // namespace tools
