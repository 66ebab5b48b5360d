// SPDX-License-Identifier: GPL-2.0
// Charts, as SVG that needs no script, font or style sheet from elsewhere.
#pragma once

#include "report/results.hpp"

namespace report {

struct Series {
  std::string name;
  std::map<double, double> points;
};

struct LineChart {
  std::string x_label;
  std::string y_label;
  std::vector<Series> series;
};

// Each x that occurs gets an equal step. The y axis is logarithmic if the values span a wide range.
std::string draw_lines(const LineChart& chart);

// The main comparison. Empty if there is nothing to draw.
std::string draw_routes(const Boots& boots);

}  // namespace report
