// SPDX-License-Identifier: GPL-2.0
// The tool's JSON is streamed, and holds bytes that JSON libraries refuse or replace.
#pragma once

#include <string>
#include <string_view>

namespace marker_tool {

// A JSON string, quotes included. Bytes that are not safe UTF-8 become the text \xNN.
std::string json_string(std::string_view bytes);

}  // namespace marker_tool
