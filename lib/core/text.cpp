// SPDX-License-Identifier: MIT
#include "core/text.hpp"

#include <bit>

namespace perfrecord::core {
namespace {

// The length of the printable character that starts `bytes`, or 0.
size_t printable_length(std::string_view bytes) {
  const unsigned char lead = bytes[0];
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f && lead != '\\';
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > bytes.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  // 0xa0 rather than 0x80 also keeps out the C1 controls.
  constexpr char32_t kLowest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  // Unicode's Bidi_Control characters, and its line and paragraph separators.
  const bool reorders = code == 0x61c || code == 0x200e || code == 0x200f ||
                        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < kLowest[length] || code > 0x10ffff || surrogate || reorders ? 0 : length;
}

}  // namespace

std::string escape(std::string_view bytes) {
  constexpr std::string_view kNamed = "\n\t\r\\";
  constexpr std::string_view kNames = "ntr\\";
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = printable_length(bytes);
    if (length) {
      text += bytes.substr(0, length);
    } else if (const size_t named = kNamed.find(bytes[0]); named != std::string_view::npos) {
      text += {'\\', kNames[named]};
    } else {
      text += "\\x" + hex(bytes.substr(0, 1));
    }
    bytes.remove_prefix(length ? length : 1);
  }
  return text;
}

std::string hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

}  // namespace perfrecord::core
