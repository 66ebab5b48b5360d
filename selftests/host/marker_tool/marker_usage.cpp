// SPDX-License-Identifier: GPL-2.0
// perf-marker's command line, its errors, its documents and its small parts.
#include <sstream>

#include "../../tools/marker/durations.hpp"
#include "../../tools/marker/lines.hpp"
#include "core/event.hpp"
#include "host/marker_tool/files.hpp"

namespace {

using namespace testdata;
using perfrecord::core::read_file;
using Texts = std::vector<std::string>;

TEST(a_file_that_is_not_a_recording_is_refused_and_nothing_is_overwritten) {
  save("just some text, and enough of it", "text");
  save("", "empty");
  save("2ELIFREP" + std::string(200, '\0'), "swapped");
  save("precious", "out");
  for (const std::string tool : {"report", "export -o out", "slice --span s -o out"}) {
    const std::string command = "perf-marker " + tool + " -i ";
    expect_error(command + "text", 1, "text is not a perf.data file");
    expect_error(command + "empty", 1, "empty is empty");
    expect_error(command + "swapped", 1, "other byte order");
    expect_error(command + "missing", 1, "missing: No such file");
    expect_error(command + ".", 1, "is a directory");
    expect_error("yes | " + command + "-", 1, "standard input is not a perf.data file");
  }
  CHECK_EQ(read_file("out"), "precious");
}

TEST(output_errors_are_reported) {
  Builder file;
  file.span(1, 2, "s");
  save(file.bytes());
  expect_error("perf-marker export -o ./perf.data", 1, "is the input");
  expect_error("perf-marker slice --span s -o perf.data", 1, "is the input");
  expect_error("perf-marker slice --span t -o out", 1, "no complete span named 't'");
  expect_error("perf-marker slice --from a --to b -o out", 1, "no line with 'a'");
  expect_error("perf-marker export >/dev/full", 1, "No space left");
  expect_error("perf-marker report >/dev/full", 1, "No space left");
  CHECK_EQ(read_file("perf.data"), file.bytes());
  CHECK_NE(access("out", F_OK), 0);
}

TEST(a_reader_that_leaves_early_ends_the_tool_quietly) {
  require_perf();
  Builder file;
  for (uint64_t time = 1; time < 40000; time += 2) file.span(time, time + 1, "fills a pipe");
  save(file.bytes());
  const std::string pipeline = "{ /usr/bin/perf marker export; echo $? >&2; } | true";
  CHECK_EQ(succeed("env --default-signal=PIPE sh", pipeline).err, "141\n");
  CHECK_CONTAINS(succeed("env --ignore-signal=PIPE sh", pipeline).err, "Broken pipe\n1\n");
}

TEST(a_recording_without_markers_says_how_to_make_one) {
  Builder file;
  file.sample(1);
  save(file.bytes());
  CHECK_CONTAINS(succeed("perf-marker report").err, "record with -R -e marker//");
}

TEST(wrong_arguments_are_explained) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "Subcommands"},
      {"frobnicate", "frobnicate"},
      {"emit --type=-1 x", "'-1' is not a number"},
      {"emit --type 18446744073709551616 x", "is not a number"},
      {"emit --type 1,5 x", "is not a number"},
      {"emit --file f x", "either TEXT or --file"},
      {"emit --typo x", "--typo is not an option"},
      {"span name", "name a command"},
      {"tee", "name a command"},
      {"watch", "exactly one of"},
      {"watch -a --pid 1", "exactly one of"},
      {"watch -a --type 3/1", "outside its mask"},
      {"watch -a --pages 9", "power of two"},
      {"report --from a", "--to"},
      {"report --scope galaxy", "galaxy"},
      {"slice -o out", "either --span"},
      {"doctor -- true", "runs no command"}};
  for (const auto& [words, message] : cases) expect_error("perf-marker " + words, 2, message);
  expect_error("yes | perf-marker emit --type 1", 1, "at most 16384 bytes");
  expect_error("perf-marker span " + std::string(1025, 'n') + " -- true", 1, "at most 1024 bytes");
}

TEST(wrappers_keep_the_commands_output_and_status_on_any_kernel) {
  for (const std::string wrapper : {"perf-marker span s -- ", "perf-marker tee -- "}) {
    const harness::Output output = harness::shell(wrapper + "sh -c 'echo \"$0\"; exit 7' --help");
    CHECK_EQ(output.out, "--help\n");
    CHECK_EQ(output.status, 7);
    expect_error(wrapper + "no-such-program", 127, "cannot run no-such-program");
    expect_error(wrapper + "/", 126, "cannot run /");
  }
}

TEST(tee_says_that_it_cannot_reach_a_static_program) {
  harness::require(harness::shell("file -L /bin/busybox | grep -q static").status == 0,
                   "needs busybox-static");
  save("#!/bin/busybox sh\necho hi\n", "script");
  for (const std::string command : {"/bin/busybox echo hi", "./script"}) {
    const harness::Output output = succeed("chmod +x script; perf-marker tee -- " + command);
    CHECK_CONTAINS(output.err, "/bin/busybox is statically linked, so it cannot be teed");
    CHECK_EQ(output.out, "hi\n");
  }
}

TEST(doctor_and_emit_agree_with_the_kernel) {
  const bool has = perfrecord::core::markers_supported();
  CHECK_CONTAINS(succeed("perf-marker doctor | tr -s ' '").out,
                 has ? "send markers yes" : "send markers no boot a kernel");
  if (!has) expect_error("perf-marker emit x", 1, "this kernel has no markers");
}

TEST(the_man_page_and_the_completion_have_every_option) {
  const std::string folder = harness::source_path("tools/marker");
  const std::string page = succeed("tr -d '\\\\' <" + folder + "/perf-marker.1").out;
  const auto offered = [&](const std::string& words, int position) {
    return succeed("bash -s", ". " + folder + "/perf-marker.bash; COMP_WORDS=(perf-marker " +
                                  words + "); COMP_CWORD=" + std::to_string(position) +
                                  "; _perf_marker; printf '%s\\n' \"${COMPREPLY[@]}\"")
        .out;
  };
  size_t seen = 0;
  std::istringstream tools(succeed("perf-marker --help | grep -o '^  [a-z][a-z]*'").out);
  for (std::string tool; tools >> tool;) {
    CHECK_CONTAINS(page, ".SS " + tool);
    CHECK_CONTAINS(offered("''", 1), tool + "\n");
    const std::string completions = offered(tool + " --", 2);
    std::istringstream options(
        succeed("perf-marker " + tool + " --help | grep -o -- '--[a-z][a-z-]*'").out);
    for (std::string option; options >> option; ++seen) {
      CHECK_CONTAINS(page, option);
      CHECK_CONTAINS(completions, option + "\n");
    }
  }
  CHECK_LT(30, seen);
}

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

TEST(percentiles_stay_close_once_exact_values_have_no_room) {
  marker_tool::Durations durations;
  size_t room = 400;
  for (uint64_t i = 1; i <= 1000; ++i) durations.add(i * 10'007, room);
  CHECK(!durations.exact());
  for (const unsigned percent : {50, 99}) {
    const uint64_t exact = percent * 10 * 10'007;
    CHECK_LE(durations.percentile(percent), exact);
    CHECK_LE(exact - exact / 250, durations.percentile(percent));
  }
  CHECK_EQ(durations.max(), 10'007'000);
}

}  // namespace
