// SPDX-License-Identifier: GPL-2.0
// The project's speed targets, judged on exact instruction counts.
#pragma once

#include "report/results.hpp"
#include "report/table.hpp"

namespace report {

// A column for each architecture.
Table targets_table(const Results& results);

size_t missed_targets(const Results& results);

}  // namespace report
