// SPDX-License-Identifier: GPL-2.0
#include "report/compare.hpp"

#include <algorithm>

namespace report {
namespace {

// Less than this is the resolution of the guest's clock, not an instruction.
constexpr double kResolution = 0.5;

void compare_runs(const Run& a, const Run& b, double tolerance, Comparison& comparison) {
  const std::string unit = a.exact() ? "instructions" : "ns";
  Table table{"compare",
              strf("%s%s, in %s: A is %s (%s), B is %s (%s)", a.about("arch").c_str(),
                   a.stock() ? ", stock" : "", unit.c_str(), a.about("kernel").c_str(),
                   a.about("accelerator").c_str(), b.about("kernel").c_str(),
                   b.about("accelerator").c_str()),
              {"Row", "A", "B", "Change", "Verdict"}};
  size_t unpaired = 0;
  for (const Row& row : a.rows) {
    const auto before = metric(&a, row.name, unit);
    const auto after = metric(&b, row.name, unit);
    const Row* const other = b.find(row.name);
    if (!before) continue;
    if (!other) {
      ++unpaired;
    } else if (!after) {
      const bool broke = a.exact() || other->status == "failed";
      comparison.regressions += broke;
      table.rows.push_back(
          {row.name, number(before), "", "", (broke ? "REGRESSION: " : "") + other->status});
    } else {
      const double change = *after - *before;
      const double allowed = std::max(*before * tolerance / 100, kResolution);
      const bool worse = a.exact() && change > allowed;
      const bool better = a.exact() && -change > allowed;
      comparison.judged += a.exact();
      comparison.regressions += worse;
      table.rows.push_back({row.name, number(before), number(after),
                            *before > 0 ? strf("%+.1f%%", 100 * change / *before) : "",
                            worse    ? "REGRESSION"
                            : better ? "better"
                                     : ""});
    }
  }
  if (!a.exact()) table.note = "Times vary from run to run, so they are not judged. ";
  if (a.about("config") != b.about("config")) table.note += "The kernel configs differ. ";
  if (unpaired) table.note += strf("B lacks %zu of A's rows.", unpaired);
  if (!table.rows.empty()) comparison.tables.push_back(table.prune());
}

}  // namespace

Comparison compare(const Results& a, const Results& b, double tolerance_percent) {
  Comparison comparison;
  // The exact counts come last, where a terminal leaves them in view.
  for (const Run* Boots::*boot : {&Boots::timed, &Boots::stock, &Boots::exact}) {
    for (const std::string& arch : a.arches()) {
      const Run* const first = Boots(a, arch).*boot;
      const Run* const second = Boots(b, arch).*boot;
      if (first && second) compare_runs(*first, *second, tolerance_percent, comparison);
    }
  }
  if (comparison.tables.empty()) {
    throw std::runtime_error(
        "the two files have no row in common; compare runs of one architecture and kind");
  }
  return comparison;
}

}  // namespace report
