// SPDX-License-Identifier: GPL-2.0
// A recording's settings, and what is said about bad ones.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "guest/library/recorded.hpp"
#include "record/duplicates.hpp"
#include "record/settings.hpp"
#include "support/system.hpp"

using namespace library;
using namespace perfrecord;

namespace {

void set(const std::string& name, const char* value) {
  CHECK_EQ(setenv(("PERF_RECORD_" + name).c_str(), value, 1), 0);
}

}  // namespace

TEST(the_environment_reaches_the_file) {
  require_perf();
  set("OUTPUT", "100%%-%p.data");
  set("EVENTS", " task-clock , page-faults,\r\n");
  set("FREQ", " 250 ");
  set("CALL_GRAPH", "DWARF, 1 KiB");
  set("RING_SIZE", "100k");
  set("MARKERS", "Off");
  set("PERIOD", "");
  perf_record* const record = perf_record_init();
  if (!record) FAIL(perf_record_error());
  CHECK_EQ(stats_of(record).ring_size, 128 << 10);
  CHECK_EQ(perf_record_close(record), 0);
  const Recorded file(core::strf("100%%-%d.data", getpid()));
  CHECK_EQ(file.attrs.size(), 2);
  CHECK_EQ(file.attrs[0].config, PERF_COUNT_SW_TASK_CLOCK);
  CHECK_EQ(file.attrs[1].config, PERF_COUNT_SW_PAGE_FAULTS);
  CHECK(file.attrs[0].freq && file.attrs[0].sample_freq == 250);
  CHECK_EQ(file.attrs[0].sample_stack_user, 1024);
}

TEST(options_override_the_environment) {
  set("OUTPUT", "elsewhere");
  set("EVENTS", "nonsense");
  set("FREQ", "99");
  set("CALL_GRAPH", "fp");
  const perf_record_options options = fault_options();
  const record::Settings settings = record::read_settings(&options);
  CHECK_EQ(settings.output, "perf.data");
  CHECK(settings.period == 1 && settings.freq == 0);
  CHECK_EQ(settings.call_graph, record::CallGraph::kFramePointers);
}

TEST(a_bad_setting_is_named_and_the_earlier_file_is_untouched) {
  require_perf();
  core::write_file("perf.data", "earlier");
  CHECK_EQ(mkfifo("pipe", 0600), 0);
  const struct {
    const char *name, *value, *says;
  } cases[] = {
      {"EVENTS", "cpu-clock,cycels", "\"cycels\""},
      {"EVENTS", "cpu-clock:q", "\"cpu-clock:q\""},
      {"EVENTS", ",", "no event"},
      {"FREQ", "0", "from 1 to"},
      {"FREQ", "-5", "from 1 to"},
      {"FREQ", "1,000", "whole number"},
      {"FREQ", "1.5", "whole number"},
      {"FREQ", "99999999999999999999", "perf_event_max_sample_rate"},
      {"FREQ", "\033[2J", "\\x1b[2J"},
      {"PERIOD", "often", "whole number"},
      {"CALL_GRAPH", "lbr", "none, fp, dwarf"},
      {"CALL_GRAPH", "dwarf,1M", "65528"},
      {"RING_SIZE", "2G", "up to 1G"},
      {"RING_SIZE", "12 pages", "512K"},
      {"MARKERS", "maybe", "on or off"},
      {"OUTPUT", "no/such/folder", "No such file"},
      {"OUTPUT", ".", "Is a directory"},
      {"OUTPUT", "-", "pipe"},
      {"OUTPUT", "pipe", "it is a pipe"},
      {"OUTPUT", "/dev/full", "No space left"},
  };
  for (const auto& [name, value, says] : cases) {
    set(name, value);
    errno = 0;
    CHECK(!perf_record_init());
    CHECK_NE(errno, 0);
    // Using the null handle must not hide why it is null.
    CHECK_EQ(perf_record_start(nullptr), -EINVAL);
    CHECK_CONTAINS(perf_record_error(), std::string("PERF_RECORD_") + name);
    CHECK_CONTAINS(perf_record_error(), says);
    set(name, "");
  }
  set("FREQ", "10");
  set("PERIOD", "10");
  CHECK(!perf_record_init());
  CHECK_CONTAINS(perf_record_error(), "PERF_RECORD_FREQ is set too");
  CHECK_EQ(core::read_file("perf.data"), "earlier");
}

TEST(structs_may_grow) {
  struct {
    perf_record_options known = fault_options();
    uint64_t later = 1;
  } options;
  options.known.size = sizeof options;
  CHECK(!perf_record_init_with(&options.known));
  CHECK_EQ(errno, E2BIG);
  options.later = 0;
  require_perf();
  perf_record* const record = perf_record_init_with(&options.known);
  CHECK(record);

  perf_record_stats shorter{offsetof(perf_record_stats, ring_size), 0, 0, 0, 77};
  CHECK_EQ(perf_record_get_stats(record, &shorter), 0);
  CHECK(shorter.bytes > 0 && shorter.ring_size == 77);
  CHECK_EQ(perf_record_close(record), 0);

  options.known.size = 0;
  CHECK(!perf_record_init_with(&options.known));
  CHECK_CONTAINS(perf_record_error(), "options.size");
}

TEST(cpp_types_throw_the_message) {
  perf_record_options options{};
  options.call_graph = "sideways";
  try {
    const Recorder recorder(options);
    FAIL("a bad option was taken");
  } catch (const std::system_error& error) {
    CHECK_EQ(error.code().value(), EINVAL);
    CHECK_CONTAINS(error.what(), "options.call_graph");
  }
}

TEST(the_descriptor_limit_is_raised_or_named) {
  require_perf();
  const support::Gate end;
  std::deque<std::jthread> threads;
  while (threads.size() < 40) threads.emplace_back([&] { end.wait(); });
  rlimit limit{};
  CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = 40;
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  perf_record* const record = must_init();
  CHECK_CONTAINS(perf_record_notes(record), "raised ulimit -n from 40");
  CHECK_EQ(perf_record_close(record), 0);

  limit.rlim_max = 40;
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  CHECK(!perf_record_init());
  CHECK_EQ(errno, EMFILE);
  CHECK_CONTAINS(perf_record_error(), "raise ulimit -n");
  for (size_t i = 0; i < threads.size(); ++i) end.open();
}

TEST(doubled_samples_are_dropped_in_bounded_memory) {
  record::DuplicateFilter filter;
  CHECK(filter.accept(7, 0, 100, 10));
  CHECK(!filter.accept(7, 0, 100, 10));
  CHECK(!filter.accept(7, 0, 200, 11));
  CHECK(filter.accept(7, 1, 201, 12));
  CHECK(filter.accept(7, 0, 100, 13));
  for (uint32_t tid = 100; tid < 10000; ++tid)
    CHECK(filter.accept(tid, 0, 100, tid * 100'000'000ULL));
  CHECK_LT(filter.size(), 30);
  // The next owner of a tid.
  CHECK(filter.accept(7, 0, 200, 10000 * 100'000'000ULL));
}
