// SPDX-License-Identifier: GPL-2.0
#include "core/text.hpp"

#include "harness/harness.hpp"

using namespace perfrecord::core;

TEST(printable_utf8_is_kept) {
  CHECK_EQ(escape("caf\u00e9 \u65e5\U0001f600 \"q\""), "caf\u00e9 \u65e5\U0001f600 \"q\"");
}

TEST(controls_and_invalid_bytes_become_escapes) {
  CHECK_EQ(escape("a\n\t\r\\\x1b[2J\x7f"), R"(a\n\t\r\\\x1b[2J\x7f)");
  CHECK_EQ(escape(std::string_view("\0", 1)), R"(\x00)");
  CHECK_EQ(escape("\xc2\x9b"), R"(\xc2\x9b)");          // CSI as one character
  CHECK_EQ(escape("\xc0\xaf"), R"(\xc0\xaf)");          // overlong
  CHECK_EQ(escape("\xed\xa0\x80"), R"(\xed\xa0\x80)");  // surrogate
  CHECK_EQ(escape("\xe6\x97"), R"(\xe6\x97)");          // cut short
}

TEST(every_character_that_changes_the_direction_of_text_becomes_escapes) {
  for (const char* mark : {"\u061c", "\u200e", "\u200f", "\u202a", "\u202b", "\u202c", "\u202d",
                           "\u202e", "\u2066", "\u2067", "\u2068", "\u2069"}) {
    CHECK_EQ(escape(mark).size(), 4 * std::string_view(mark).size());
  }
  CHECK_EQ(escape("\u061b\u200d\u2010"), "\u061b\u200d\u2010");
}

TEST(cpu_lists_may_be_sparse) {
  CHECK_EQ(parse_cpu_list("0-2,5\n"), (std::vector{0, 1, 2, 5}));
  CHECK_EQ(harness::error_of([] { parse_cpu_list("0-x"); }), EINVAL);
}
