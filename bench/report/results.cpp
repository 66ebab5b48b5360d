// SPDX-License-Identifier: GPL-2.0
#include "report/results.hpp"

#include <algorithm>
#include <array>

namespace report {

std::string Run::about(const std::string& key) const {
  const auto found = context.find(key);
  return found == context.end() ? "" : found->second;
}

const Row* Run::find(const std::string& name) const {
  const auto found = std::ranges::find(rows, name, &Row::name);
  return found == rows.end() ? nullptr : &*found;
}

void Results::add(const Results& other) {
  context.insert(other.context.begin(), other.context.end());
  for (const Run& run : other.runs) {
    // Under --icount even the "random" boot id may repeat.
    const auto same = std::ranges::find_if(runs, [&](const Run& known) {
      return std::ranges::all_of(
          std::array{"boot_id", "arch", "accelerator", "series", "kernel"},
          [&](const char* key) { return known.about(key) == run.about(key); });
    });
    if (same == runs.end()) {
      runs.push_back(run);
      continue;
    }
    for (const Row& row : run.rows) {
      std::erase_if(same->rows, [&](const Row& old) { return old.name == row.name; });
      same->rows.push_back(row);
    }
  }
}

std::vector<std::string> Results::arches() const {
  std::vector<std::string> names;
  for (const Run& run : runs) {
    if (!std::ranges::count(names, run.about("arch"))) names.push_back(run.about("arch"));
  }
  return names;
}

Boots::Boots(const Results& results, const std::string& arch) : arch(arch) {
  for (const Run& run : results.runs) {
    if (run.about("arch") != arch) continue;
    if (run.exact()) {
      (run.stock() ? stock : exact) = &run;
    } else if (!timed || !run.stock()) {
      timed = &run;
    }
  }
}

std::optional<double> metric(const Run* run, const std::string& row, const std::string& name) {
  const Row* const found = run ? run->find(row) : nullptr;
  if (!found || found->status != "ok" || !found->metrics.contains(name)) return std::nullopt;
  return found->metrics.at(name);
}

}  // namespace report
