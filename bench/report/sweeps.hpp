// SPDX-License-Identifier: GPL-2.0
// The rows under sweep/, as tables and charts.
#pragma once

#include "report/results.hpp"
#include "report/table.hpp"

namespace report {

struct Section {
  Table table;
  std::string chart = {};  // SVG, or empty
};

std::vector<Section> sweep_sections(const Boots& boots);

}  // namespace report
