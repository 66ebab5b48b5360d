// SPDX-License-Identifier: GPL-2.0
// The whole report, and the HTML page that shows it.
#pragma once

#include "report/sweeps.hpp"

namespace report {

// Every section that has something to show.
std::vector<Section> sections(const Results& results);

std::string html_page(const Results& results);

}  // namespace report
