// SPDX-License-Identifier: GPL-2.0
#include "report/table.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string_view>

#include "report/results.hpp"

namespace report {
namespace {

constexpr size_t kNoteWidth = 96;

bool numeric(const Table& table, size_t column) {
  return std::ranges::all_of(table.rows, [&](const auto& row) {
    return row[column].find_first_not_of("0123456789,.+-%") == std::string::npos;
  });
}

size_t width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string wrap(const std::string& text) {
  std::istringstream words(text);
  std::string wrapped;
  std::string line;
  for (std::string word; words >> word; line += word) {
    if (line.empty()) continue;
    if (width(line) + width(word) < kNoteWidth) {
      line += ' ';
    } else {
      wrapped += std::exchange(line, "") + "\n";
    }
  }
  return line.empty() ? wrapped : wrapped + line + "\n";
}

std::string markdown_escape(const std::string& text) {
  std::string escaped;
  for (const char byte : text) {
    if (std::string_view("\\|<[*`&").find(byte) != std::string_view::npos) escaped += '\\';
    escaped += byte;
  }
  return escaped;
}

}  // namespace

Table& Table::prune() {
  std::erase_if(rows, [](const auto& row) {
    return std::all_of(row.begin() + 1, row.end(), [](const auto& cell) { return cell.empty(); });
  });
  for (size_t column = header.size(); --column;) {
    if (std::ranges::any_of(rows, [&](const auto& row) { return !row[column].empty(); })) continue;
    header.erase(header.begin() + column);
    for (auto& row : rows) row.erase(row.begin() + column);
  }
  return *this;
}

std::string as_text(const Table& table) {
  std::vector<std::vector<std::string>> lines{table.header, table.header};
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
  for (size_t column = 0; column < table.header.size(); ++column) {
    size_t widest = 0;
    for (const auto& line : lines) widest = std::max(widest, width(line[column]));
    lines[1][column].assign(widest, '-');
    const bool right = numeric(table, column);
    for (auto& line : lines) {
      line[column].insert(right ? 0 : line[column].size(), widest - width(line[column]), ' ');
    }
  }
  std::string text = table.title + "\n\n";
  for (const auto& line : lines) {
    for (const std::string& cell : line) text.append(cell).append("  ");
    text.erase(text.find_last_not_of(' ') + 1).append("\n");
  }
  return table.note.empty() ? text : text + "\n" + wrap(table.note);
}

std::string as_markdown(const Table& table) {
  const auto line = [](const std::vector<std::string>& cells) {
    std::string text = "|";
    for (const std::string& cell : cells) text += " " + markdown_escape(cell) + " |";
    return text + "\n";
  };
  std::string text = "**" + markdown_escape(table.title) + "**\n\n" + line(table.header) + "|";
  for (size_t column = 0; column < table.header.size(); ++column) {
    text += numeric(table, column) ? "--:|" : "---|";
  }
  text += "\n";
  for (const auto& row : table.rows) text += line(row);
  return table.note.empty() ? text : text + "\n" + wrap(markdown_escape(table.note));
}

std::string as_html(const Table& table) {
  const auto line = [&](const std::vector<std::string>& cells, const char* tag) {
    std::string html = "<tr>";
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::string& cell = cells[column];
      const bool bad = cell.starts_with("MISSED") || cell == "failed";
      const char* const style = bad                       ? " class=bad"
                                : cell.starts_with("met") ? " class=good"
                                : numeric(table, column)  ? " class=number"
                                                          : "";
      html += strf("<%s%s>%s</%s>", tag, style, html_escape(cell).c_str(), tag);
    }
    return html + "</tr>\n";
  };
  std::string html = "<div class=scroll><table>\n" + line(table.header, "th");
  for (const auto& row : table.rows) html += line(row, "td");
  html += "</table></div>\n";
  return table.note.empty() ? html : html + "<p class=note>" + html_escape(table.note) + "</p>\n";
}

std::string html_escape(const std::string& text) {
  std::string escaped;
  for (const char byte : text) {
    const bool special = std::string_view("&<>\"'").find(byte) != std::string_view::npos;
    escaped += special ? strf("&#%d;", byte) : std::string(1, byte);
  }
  return escaped;
}

std::string number(std::optional<double> value) {
  if (!value) return "";
  const double size = std::abs(*value);
  if (size < 100 && std::abs(size - std::round(size)) >= 0.05) return strf("%.1f", *value);
  std::string digits = strf("%.0f", size);
  for (size_t at = digits.size(); at > 3;) digits.insert(at -= 3, ",");
  return *value <= -0.5 ? "-" + digits : digits;
}

std::string ratio(std::optional<double> value, std::optional<double> base) {
  return value && base && *base > 0 ? strf("%.2f", *value / *base) : "";
}

}  // namespace report
