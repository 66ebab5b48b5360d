// SPDX-License-Identifier: GPL-2.0
// perf marker report, slice and export, on recordings whose answers are known.
#include <link.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/reader_order.hpp"
#include "host/marker_tool/files.hpp"

// Functions for made-up samples to land in.
namespace hot {
[[gnu::noinline]] int first() {
  return 1;
}
[[gnu::noinline]] int second() {
  return 2;
}
}  // namespace hot

namespace {

using namespace testdata;
using nlohmann::json;
using perfrecord::core::read_file;
using Times = std::vector<uint64_t>;

constexpr Who kSibling{10, 11}, kChild{20}, kGrandchild{21}, kStranger{30};
const auto kFirst = reinterpret_cast<uintptr_t>(&hot::first);
const auto kSecond = reinterpret_cast<uintptr_t>(&hot::second);

// A recording in which process 10 has this program mapped as we have.
Builder with_our_code() {
  Builder file;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        for (const auto& part : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (part.p_type != PT_LOAD) continue;
          static_cast<Builder*>(out)->map(1, info->dlpi_addr + part.p_vaddr, part.p_memsz,
                                          part.p_offset, harness::self());
        }
        return 1;
      },
      &file);
  return file;
}

json report(const Builder& file, const std::string& options = "") {
  save(file.bytes());
  return json::parse(succeed("perf-marker report --json " + options).out);
}

std::string pick(const json& object, std::initializer_list<const char*> keys) {
  std::string values;
  for (const char* key : keys) {
    if (object.contains(key)) values += (values.empty() ? "" : " ") + object[key].dump();
  }
  return values;
}

std::string hottest(const json& span) {
  std::string list;
  for (const json& function : span.at("profiles").at(0).at("functions")) {
    list += pick(function, {"name", "samples"}) + ";";
  }
  return list;
}

json exported(const Builder& file, const std::string& options = "") {
  save(file.bytes());
  succeed("perf-marker export -o out.json " + options);
  return json::parse(read_file("out.json")).at("traceEvents");
}

std::string outline(const json& events) {
  std::string lines;
  for (const json& event : events) {
    lines += pick(event, {"ph", "name", "tid", "ts", "dur", "args"}) + "\n";
  }
  return lines;
}

Times samples_in(const std::string& path) {
  tools::Reader reader(path);
  Times times;
  tools::read_in_order(reader, [&](const auto& entry) {
    if (entry.type == PERF_RECORD_SAMPLE && !entry.marker) times.push_back(entry.sample.time);
  });
  return times;
}

Times sliced(const Builder& file, const std::string& options) {
  save(file.bytes());
  succeed("perf-marker slice -o out.data " + options);
  return samples_in("out.data");
}

TEST(report_gives_count_total_median_p99_and_maximum) {
  Builder file;
  for (uint64_t i = 200; i; --i) file.span(1000 * i, 1000 * i + i, "short");
  for (const uint64_t length : {5ULL, 6'000'000'000ULL, 7'000'000'000ULL}) {
    file.span(1, 1 + length, "long", kSibling);
  }
  const json spans = report(file)["spans"];
  const auto keys = {"name", "count", "total_ns", "median_ns", "p99_ns", "max_ns"};
  CHECK_EQ(pick(spans[0], keys), "\"long\" 3 13000000005 6000000000 7000000000 7000000000");
  CHECK_EQ(pick(spans[1], keys), "\"short\" 200 20100 100 198 200");
  CHECK_CONTAINS(succeed("perf-marker report").out,
                 "      200    20.1 us     100 ns     198 ns     200 ns  short\n");
}

TEST(report_names_the_hottest_functions_inside_each_span) {
  Builder file = with_our_code();
  file.span(10, 50, "outer");
  file.span(20, 30, "inner");
  for (const uint64_t time : {5, 15, 25, 35, 55}) file.sample(time, kFirst);
  file.sample(26, kSecond, {}, 7);
  file.sample(27, kSecond, kSibling);
  const json spans = report(file)["spans"];
  CHECK_EQ(hottest(spans[0]), R"x("hot::second()" 1;"hot::first()" 3;)x");
  CHECK_EQ(hottest(spans[1]), R"x("hot::second()" 1;"hot::first()" 1;)x");
  CHECK_CONTAINS(succeed("perf-marker report").out,
                 "outer: 4 samples of cpu-clock\n    70.0%  hot::second()  (perf-hosttests)\n");
  CHECK_EQ(hottest(report(file, "--scope process --top 1")["spans"][1]), R"x("hot::second()" 2;)x");
}

TEST(report_follows_a_mapping_that_is_replaced) {
  Builder file = with_our_code();
  file.span(10, 50, "s");
  file.map(20, kFirst, 1, 0, "/no/such/library.so");
  for (const uint64_t ip : {kFirst, kSecond}) file.sample(30, ip);
  const json result = report(file);
  CHECK_EQ(hottest(result["spans"][0]), R"x("[unknown]" 1;"hot::second()" 1;)x");
  CHECK_CONTAINS(result["warnings"].dump(), "/no/such/library.so is missing");
}

TEST(a_sample_counts_once_in_a_recursive_span_and_never_in_an_unmatched_one) {
  Builder file = with_our_code();
  file.begin(5, 1, "s");
  file.span(10, 50, "s");
  file.span(20, 30, "s");
  file.begin(40, 2, "s");
  for (const uint64_t time : {7, 15, 25, 45, 60}) file.sample(time, kFirst);
  CHECK_EQ(hottest(report(file)["spans"][0]), R"x("hot::first()" 3;)x");
  CHECK_EQ(sliced(file, "--span s"), (Times{15, 25, 45}));
}

TEST(report_flags_unmatched_spans_and_losses) {
  Builder file;
  file.begin(10, 1, "a");
  file.begin(20, 1, "a");
  file.end(25, 1, kStranger);
  file.end(30, 1, kSibling);
  file.lost(40, 9);
  const json result = report(file);
  CHECK_EQ(pick(result, {"unmatched_begins", "unmatched_ends", "lost"}), "1 1 9");
  CHECK_EQ(pick(result["spans"][0], {"count", "unmatched", "total_ns"}), "1 1 10");
  const harness::Output text = succeed("perf-marker report");
  CHECK_CONTAINS(text.out, "a  (and 1 unmatched)");
  CHECK_CONTAINS(text.err, "9 records were lost");
  CHECK_CONTAINS(text.err, "1 without an end, 1 without a beginning");
}

TEST(report_states_its_limits_when_it_reaches_them) {
  Builder file;
  for (uint64_t i = 1; i <= 100'005; ++i) file.begin(i, i, std::to_string(i % 10'005));
  save(file.bytes());
  const harness::Output output = succeed("perf-marker report");
  CHECK_CONTAINS(output.out, "[other names]  (and 45 unmatched)");
  CHECK_CONTAINS(output.err, "100005 without an end");
  CHECK_CONTAINS(output.err, "over 100000 spans");
}

TEST(every_storage_gives_the_same_answers_from_a_file_and_from_a_pipe) {
  for (const Storage& storage : every_storage()) {
    Builder file(storage);
    file.span(10, 30, "s");
    for (const uint64_t time : {5, 20, 40}) file.sample(time);
    const json result = report(file);
    CHECK_EQ(pick(result["spans"][0], {"name", "total_ns"}), "\"s\" 20");
    CHECK_EQ(pick(result["spans"][0]["profiles"][0], {"event", "samples"}), "\"cpu-clock\" 1");
    CHECK(json::parse(succeed("cat perf.data | perf-marker report --json -i -").out) == result);
    succeed("cat perf.data | perf-marker slice -i - --span s -o out.data");
    CHECK_EQ(samples_in("out.data"), Times{20});
  }
}

TEST(tasks_made_inside_a_span_are_inside_it) {
  Builder file;
  file.fork(5, {}, kSibling);
  file.span(10, 50, "s");
  file.fork(20, {}, kChild);
  file.fork(21, kChild, kGrandchild);
  file.span(60, 70, "s");
  file.sample(31, 0, kSibling);
  file.sample(32, 0, kChild);
  file.sample(33, 0, kGrandchild);
  file.sample(34, 0, kStranger);
  file.sample(65, 0, kChild);
  CHECK_EQ(sliced(file, "--span s"), (Times{32, 33}));
  CHECK_EQ(sliced(file, "--span s --scope process"), (Times{31, 32, 33}));
  CHECK_EQ(sliced(file, "--span s --scope all"), (Times{31, 32, 33, 34, 65}));
  CHECK_EQ(pick(report(file)["spans"][0]["profiles"][0], {"samples"}), "2");
}

TEST(two_log_lines_can_stand_for_a_span) {
  Builder file;
  file.say(5, "all done");
  file.say(10, "now loading a");
  file.say(15, "now loading b");
  file.say(30, "all done", kSibling);
  file.say(50, "now loading c");
  for (const uint64_t time : {7, 12, 20, 40, 60}) file.sample(time);
  CHECK_EQ(sliced(file, "--from loading --to done"), (Times{12, 20}));
  CHECK_EQ(pick(report(file, "--from loading --to done")["spans"][0],
                {"name", "count", "unmatched", "total_ns"}),
           "\"loading .. done\" 1 1 20");
  CHECK_EQ(pick(report(file, "--from loading --to loading")["spans"][0], {"count", "total_ns"}),
           "2 40");
}

TEST(perf_report_shows_only_a_slices_functions) {
  Builder file = with_our_code();
  file.span(10, 20, "a");
  file.span(30, 40, "b");
  file.span(50, 60, "c");
  file.sample(15, kFirst);
  file.sample(35, kSecond);
  CHECK_EQ(sliced(file, "--span a --span c"), Times{15});
  const std::string shown = succeed(harness::stock_perf() + " report --stdio -i out.data").out;
  CHECK_CONTAINS(shown, "hot::first");
  CHECK_EQ(shown.find("hot::second"), std::string::npos);
  CHECK_CONTAINS(succeed("perf-marker report -i out.data").out, "4 markers, 1 other");
  sliced(file, "--span a --no-markers");
  CHECK_CONTAINS(succeed("perf-marker report -i out.data").out, "0 markers, 1 other");
}

TEST(export_writes_spans_instants_values_and_thread_names) {
  namespace marker = perfrecord::marker;
  Builder file;
  file.comm(1, "server");
  file.fork(2, {}, kSibling);
  file.comm(3, "worker", kSibling);
  file.span(1000, 9500, "outer", kSibling);
  file.span(2001, 3001, "inner", kSibling);
  file.say(4000, "hello");
  file.send(5000, marker::encode_value("queue", int64_t{-3}));
  file.send(6000, marker::encode_value("ratio", NAN));
  file.marker(7000, 0x42, "\x01\xff");
  file.lost(8000, 4);
  CHECK_EQ(outline(exported(file)), R"("X" "inner" 11 2.001 1.0
"i" "hello" 10 4.0
"C" "queue" 10 5.0 {"value":-3}
"i" "ratio" 10 6.0 {"value":"nan"}
"i" "type 0x42" 10 7.0 {"hex":"01ff"}
"i" "4 records lost" 10 8.0
"X" "outer" 11 1.0 8.5
"M" "thread_name" 10 0.0 {"name":"server"}
"M" "process_name" 10 0.0 {"name":"server"}
"M" "thread_name" 11 0.0 {"name":"worker"}
)");
}

TEST(export_keeps_spans_that_do_not_nest_off_the_threads_track) {
  Builder file;
  file.span(1000, 3000, "a");
  file.span(2000, 4000, "overlaps");
  file.begin(5000, 1, "moves");
  file.end(6000, 1, kSibling);
  file.end(7000, 2);
  file.begin(8000, 3, "open");
  CHECK_EQ(outline(exported(file)), R"x("X" "a" 10 1.0 2.0
"b" "overlaps" 10 2.0
"e" "overlaps" 10 4.0
"b" "moves" 10 5.0
"e" "moves" 11 6.0
"i" "(end without a beginning)" 10 7.0
"i" "open (no end)" 10 8.0
)x");
}

TEST(export_writes_no_number_with_more_digits_than_perfetto_can_read) {
  Builder file;
  for (const double number : {1. / 7000, 0.25, 123456789012345678901.}) {
    file.send(1000, perfrecord::marker::encode_value("v", number));
  }
  CHECK_EQ(exported(file)[0]["args"]["value"].get<double>(), 1. / 7000);
  CHECK_EQ(succeed("grep -o '\"value\":[^}]*' out.json | cut -d: -f2").out,
           "1.4285714285714287e-04\n0.25\n1.2345678901234568e+20\n");
}

TEST(a_decoder_turns_a_binary_marker_into_fields) {
  Builder file;
  file.marker(1000, 0x1001, pack(uint64_t{7}, -404, 250'000U) + "/\"a\"");
  file.marker(2000, 0x1001, "x");
  const std::string folder = harness::self().substr(0, harness::self().rfind("/bin/"));
  const json events = exported(file, "--decoder " + folder + "/lib/request-decoder.so");
  CHECK_EQ(events[0]["args"].dump(), R"({"id":7,"path":"/\"a\"","seconds":0.25,"status":-404})");
  CHECK_EQ(events[1]["args"].dump(), R"({"hex":"78"})");
  expect_error("perf-marker export --decoder none.so", 1, "cannot load a decoder");
  expect_error("perf-marker export --decoder " + folder + "/lib/libperf-marker-tee.so", 1,
               "must export perf_marker_decode");
}

TEST(any_bytes_stay_text) {
  const std::string name = "\"q\"\\\n\x1b[2J\xc3\xa9\xff\xe2\x80\xae";
  const std::string in_json = "\"q\"\\\n\x1b[2J\xc3\xa9\\xff\\xe2\\x80\\xae";
  Builder file;
  file.comm(1, name);
  file.span(10, 20, name);
  file.say(30, name + '\0' + "more");
  CHECK_EQ(report(file)["spans"][0]["name"].get<std::string>(), in_json);
  CHECK_CONTAINS(succeed("perf-marker report").out, R"("q"\\\n\x1b[2Jé\xff\xe2\x80\xae)");
  const json events = exported(file);
  CHECK_EQ(events[1]["name"].get<std::string>(), in_json + '\0' + "more");
  CHECK_EQ(events[2]["args"]["name"].get<std::string>(), in_json);
  CHECK_EQ(read_file("out.json").find('\x1b'), std::string::npos);
}

}  // namespace
