// SPDX-License-Identifier: MIT
// Turns untrusted bytes into text.
#pragma once

#include <string>
#include <string_view>

namespace perfrecord::core {

// Valid UTF-8 with no control or direction-changing character. Those, invalid bytes and the
// backslash become \n, \t, \r, \xNN and \\, so the bytes can be recovered.
std::string escape(std::string_view bytes);

// Two lower-case digits a byte.
std::string hex(std::string_view bytes);

}  // namespace perfrecord::core
