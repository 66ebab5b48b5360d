// SPDX-License-Identifier: GPL-2.0
#include "common/json.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace marker_tool {

std::string json_string(std::string_view bytes) {
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  std::string json = "\"";
  while (!bytes.empty()) {
    const char byte = bytes.front();
    size_t used = 1;
    if (!is_ascii(byte)) {
      used = std::find_if(bytes.begin(), bytes.end(), is_ascii) - bytes.begin();
      for (const char shown : perfrecord::core::escape(bytes.substr(0, used))) {
        json.append(shown == '\\' ? 2 : 1, shown);
      }
    } else if (byte == '"' || byte == '\\') {
      json += {'\\', byte};
    } else if (byte < ' ' || byte == 0x7f) {
      json += "\\u00" + perfrecord::core::hex(bytes.substr(0, 1));
    } else {
      json += byte;
    }
    bytes.remove_prefix(used);
  }
  return json += '"';
}

}  // namespace marker_tool
