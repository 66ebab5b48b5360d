// SPDX-License-Identifier: MIT
// Reads what users type.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace perfrecord::core {

// Without the white space at either end.
std::string_view trim(std::string_view text);

// True if the trimmed text is one of the words, in either case.
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words);

// A decimal number, with white space around it at most.
std::optional<uint64_t> parse_count(std::string_view text);

// Bytes, such as 65536, 4096B, 256k, 4MB or "1 GiB". Every unit is a power of 1024.
std::optional<uint64_t> parse_size(std::string_view text);

}  // namespace perfrecord::core
