// SPDX-License-Identifier: GPL-2.0
// Two sets of results, side by side.
#pragma once

#include "report/results.hpp"
#include "report/table.hpp"

namespace report {

struct Comparison {
  std::vector<Table> tables;
  size_t judged = 0;       // exact counts that both sides have
  size_t regressions = 0;  // those that grew beyond the tolerance, and rows that stopped working
};

// Throws if the two have no row in common.
Comparison compare(const Results& a, const Results& b, double tolerance_percent);

}  // namespace report
