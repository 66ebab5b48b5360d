// SPDX-License-Identifier: MIT
// Builds binary records in strings.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace perfrecord::data {

template <typename T>
std::string_view bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
void put(std::string& out, const T& value) {
  out.append(bytes_of(value));
}

// `text`, then 1 to 8 NULs, to a multiple of 8 bytes.
inline std::string padded(std::string_view text) {
  return std::string(text).append(8 - text.size() % 8, '\0');
}

}  // namespace perfrecord::data
