// SPDX-License-Identifier: MIT
#include "core/parse.hpp"

#include <strings.h>

#include <algorithm>
#include <charconv>

namespace perfrecord::core {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  text = trim(text);
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return word.size() == text.size() &&
           (word.empty() || strncasecmp(word.data(), text.data(), word.size()) == 0);
  });
}

std::optional<uint64_t> parse_count(std::string_view text) {
  text = trim(text);
  const char* const end = text.data() + text.size();
  uint64_t number = 0;
  const auto result = std::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view unit = text.substr(digits);
  unsigned shift = 0;
  if (is_one_of(unit, {"k", "kb", "kib"})) shift = 10;
  if (is_one_of(unit, {"m", "mb", "mib"})) shift = 20;
  if (is_one_of(unit, {"g", "gb", "gib"})) shift = 30;
  if (!shift && !is_one_of(unit, {"", "b"})) return std::nullopt;
  const auto number = parse_count(text.substr(0, digits));
  if (!number || *number > UINT64_MAX >> shift) return std::nullopt;
  return *number << shift;
}

}  // namespace perfrecord::core
