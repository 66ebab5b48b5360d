// SPDX-License-Identifier: GPL-2.0
// A table, as text, Markdown or HTML.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace report {

struct Table {
  std::string id;  // for --only
  std::string title;
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows = {};
  std::string note = {};

  // Removes the columns that say nothing, and the rows that have only a label.
  Table& prune();
};

std::string as_text(const Table& table);
std::string as_markdown(const Table& table);
std::string as_html(const Table& table);

std::string html_escape(const std::string& text);

// "1,809"; with a decimal below 100 unless it is whole. Both are empty for nothing.
std::string number(std::optional<double> value);
std::string ratio(std::optional<double> value, std::optional<double> base);

}  // namespace report
