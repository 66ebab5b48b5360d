// SPDX-License-Identifier: GPL-2.0
// How emit and tee cut text into markers.
#include "harness/harness.hpp"
#include "marker/lines.hpp"

namespace {

using Texts = std::vector<std::string>;

// What the splitter sends for `text`. However it arrives, that must be the same.
Texts split(const std::string& text) {
  static Texts sent;
  const auto send = [](std::string_view line) { sent.emplace_back(line); };
  marker_tool::LineSplitter::send_lines(send, text);
  Texts expected = std::exchange(sent, {});
  for (const size_t step : {size_t{1}, size_t{1000}, text.size()}) {
    marker_tool::LineSplitter lines(send);
    for (size_t at = 0; at < text.size(); at += step) lines.feed(text.substr(at, step));
    lines.finish();
    CHECK_EQ(std::exchange(sent, {}), expected);
  }
  return expected;
}

TEST(no_line_is_lost_whatever_its_ending_or_length) {
  const std::string full(16384, 'x');
  CHECK_EQ(split("a\r\n\nb\rc\nlast"), (Texts{"a", "", "b\rc", "last"}));
  CHECK_EQ(split(full + "\n" + full + "\r\n" + full), (Texts{full, full, full}));
  CHECK_EQ(split(full + "y\r\n"), (Texts{full, "y"}));
  CHECK_EQ(split(full + full + "z"), (Texts{full, full, "z"}));
  CHECK_EQ(split(full.substr(1) + "é!"), (Texts{full.substr(1), "é!"}));
}

}  // namespace
