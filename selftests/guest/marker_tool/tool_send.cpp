// SPDX-License-Identifier: GPL-2.0
// perf marker emit and span.
#include <csignal>

#include "guest/marker_tool/tool.hpp"
#include "send/encoding.hpp"

namespace {

using namespace support;
namespace marker = perfrecord::marker;

TEST_ON_BOTH_ROUTES(emit_sends_its_words_as_one_string) {
  const Outcome outcome = hear(R"(e="perf-marker emit"
    $e two 'words,
'; $e -- --help; $e '[a,b]'; $e ''; $e watch report)");
  CHECK_EQ(outcome.texts(), (Texts{"two words,\n", "--help", "[a,b]", "", "watch report"}));
}

TEST_ON_BOTH_ROUTES(emit_sends_each_line_of_its_input) {
  const std::string full(PERF_MARKER_MAX_SIZE, 'x');
  CHECK_EQ(hear("perf-marker emit", "a\r\n" + full + "y\nlast").texts(),
           (Texts{"a", full, "y", "last"}));
}

TEST_ON_BOTH_ROUTES(emit_sends_a_files_bytes_with_a_type) {
  const std::string payload = std::string("\0\r\n", 3) + pattern(PERF_MARKER_MAX_SIZE - 3);
  const Outcome outcome =
      hear("cat >in; perf-marker emit --type 0xfedcba9876543210 --file in", payload);
  CHECK_EQ(outcome.markers.size(), 1);
  CHECK_EQ(outcome.markers[0].type, 0xfedcba9876543210);
  CHECK_EQ(outcome.markers[0].data, payload);
}

TEST_ON_BOTH_ROUTES(emit_refuses_a_payload_that_is_too_long) {
  const Outcome refused = hear("perf-marker emit --type 1", pattern(PERF_MARKER_MAX_SIZE + 1));
  CHECK_EQ(refused.status, 1);
  CHECK_EQ(refused.markers.size(), 0);
}

void check_span_around_one_marker(const Outcome& outcome) {
  CHECK_EQ(outcome.markers.size(), 3);
  const auto decoded = [&](size_t i) {
    const auto result = marker::decode(outcome.markers[i].type, outcome.markers[i].data);
    if (!result) FAIL("a span's marker does not decode");
    return *result;
  };
  const auto begin = std::get<marker::SpanBegin>(decoded(0));
  CHECK_EQ(begin.name, "the name");
  CHECK_EQ(outcome.markers[1].text(), "inside");
  CHECK_EQ(std::get<marker::SpanEnd>(decoded(2)).id, begin.id);
}

TEST_ON_BOTH_ROUTES(span_surrounds_a_command_and_keeps_its_status) {
  const Outcome outcome =
      hear("perf-marker span 'the name' -- sh -c 'perf-marker emit inside; exit 3'");
  CHECK_EQ(outcome.status, 3);
  check_span_around_one_marker(outcome);
}

TEST_ON_BOTH_ROUTES(span_passes_a_signal_on_and_still_ends) {
  const Outcome outcome = hear(
      "perf-marker span 'the name' -- sh -c 'perf-marker emit inside; kill $PPID; exec sleep 50'");
  CHECK_EQ(outcome.status, 128 + SIGTERM);
  check_span_around_one_marker(outcome);
}

}  // namespace
