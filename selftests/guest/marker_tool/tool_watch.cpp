// SPDX-License-Identifier: GPL-2.0
// perf marker watch.
#include <perf_marker.h>

#include <csignal>
#include <thread>

#include "guest/marker_tool/tool.hpp"
#include "support/routes.hpp"

namespace {

using namespace support;

// Leaves what follows a line's time, CPU, name and ids, and hides what varies.
constexpr char kOnlyMarkers[] =
    " | sed 's/^[^/]*[/][0-9]*  //; s/#[0-9a-f]*/#/; s/after .*/after/'";

std::string watch(const std::string& options, const std::string& helper) {
  require_markers();
  const harness::Output output = harness::shell("perf-marker watch " + options + " -- " +
                                                helper_command(helper) + kOnlyMarkers);
  CHECK_EQ(output.err, "");
  return output.out;
}

// Starts watching, calls `act` once the listeners are there, and returns what was printed.
std::string watch_during(const std::string& options, const std::function<void()>& act) {
  require_markers();
  harness::shell("rm -f out err; touch err");
  harness::Child watcher(
      [&] { harness::shell("perf-marker watch " + options + " 2>>err" + kOnlyMarkers + " >out"); });
  CHECK(eventually([] { return !read_file("err").empty(); }));
  CHECK_CONTAINS(read_file("err"), "listening");
  act();
  watcher.join();
  return read_file("out");
}

HELPER(watch_kinds) {
  PERF_SPAN("load");
  PERF_MARK("a \"b\"\n\x1b[2J\xff");
  PERF_MARK_INT("depth", -3);
  const struct {
    uint64_t id = 7;
    int32_t status = 404;
    uint32_t microseconds = 250'000;
    char path[8] = {'/', 'a', '.', 'h', 't', 'm', 'l', '\n'};
  } request;
  PERF_MARK_DATA(0x1001, &request, sizeof request);
  PERF_MARK_DATA(0x1002, "\x01\xfe", 2);
  return 0;
}

TEST(prints_every_kind_of_marker_as_text) {
  const std::string folder = harness::self().substr(0, harness::self().rfind("/bin/"));
  CHECK_EQ(watch("--decoder " + folder + "/lib/request-decoder.so", "watch_kinds"), R"(begin load #
a "b"\n\x1b[2J\xff
value depth=-3
id=7 status=404 seconds=0.25 path=/a.html\n
type=0x1002 data=01fe
end load # after
)");
}

TEST(prints_json) {
  const std::string lines = watch("--json", "watch_kinds");
  CHECK_CONTAINS(lines, R"("comm":"perf-selftests","type":"0x0","kind":"string",)"
                        R"("text":"a \"b\"\u000a\u001b[2J\\xff"})");
  CHECK_CONTAINS(lines, R"("kind":"value","name":"depth","fields":{"value":-3}})");
  CHECK_CONTAINS(lines, R"(,"duration_ns":)");
}

TEST(filters_by_type) {
  CHECK_EQ(watch("-t span", "watch_kinds"), "begin load #\nend load # after\n");
  CHECK_EQ(watch("-t value -t 0x1002/0xfffe", "watch_kinds"),
           "value depth=-3\ntype=0x1002 data=01fe\n");
}

HELPER(watch_hops) {
  const int cpus[] = {nth_cpu(0), nth_cpu(1)};
  for (int i = 0; i < 200; ++i) {
    pin_to(cpus[i % 2]);
    say(std::to_string(i));
  }
  return 0;
}

TEST(keeps_time_order_across_cpus) {
  nth_cpu(1);
  std::string expected;
  for (int i = 0; i < 200; ++i) expected += std::to_string(i) + "\n";
  CHECK_EQ(watch("", "watch_hops"), expected);
}

TEST(gives_the_commands_status) {
  require_markers();
  CHECK_EQ(harness::shell("perf-marker watch -- sh -c 'exit 9'").status, 9);
}

HELPER(watch_flood) {
  pin_to();
  kill(getppid(), SIGSTOP);
  const std::string state = strf("/proc/%d/stat", getppid());
  CHECK(eventually([&] { return read_file(state).find(") T ") != std::string::npos; }));
  for (int i = 0; i < 100; ++i) say(std::string(page_size(), 'x'));
  kill(getppid(), SIGCONT);
  return 0;
}

TEST(reports_lost_records) {
  require_markers();
  const harness::Output output =
      harness::shell("perf-marker watch --pages 8 -- " + helper_command("watch_flood"));
  CHECK_CONTAINS(output.err, "93 records were lost in all; raise --pages");
}

TEST(follows_a_running_process_with_its_threads_and_children) {
  const Gate ready, go;
  harness::Child target([&] {
    std::thread early([&] {
      go.wait();
      say("old thread");
    });
    ready.open();
    early.join();
    in_thread([] { say("new thread"); });
    harness::in_child([] { say("child"); });
  });
  ready.wait();
  const auto act = [&] {
    say("a stranger");
    go.open();
  };
  CHECK_EQ(watch_during("--pid " + std::to_string(target.pid()), act),
           "old thread\nnew thread\nchild\n");
  CHECK_CONTAINS(harness::shell("perf-marker watch --pid 2147483647").err, "there is no process");
}

TEST(follows_a_cpu_that_comes_online_and_one_that_returns) {
  require_root();
  const int cpu = nth_cpu(1);
  for (const bool online_at_first : {false, true}) {
    set_cpu_online(cpu, online_at_first);
    const auto act = [&] {
      set_cpu_online(cpu, false);
      set_cpu_online(cpu, true);
      CHECK(eventually([] { return read_file("err").find("came online") != std::string::npos; }));
      in_thread([&] { pin_to(cpu), say("back"); });
    };
    CHECK_EQ(watch_during("-a -n 1", act), "back\n");
  }
}

TEST(hears_a_process_on_a_cpu_that_was_offline) {
  require_root();
  const int cpu = nth_cpu(1);
  set_cpu_online(cpu, false);
  const Gate go;
  harness::Child target([&] {
    go.wait();
    pin_to(cpu);
    say("at once");
  });
  const auto act = [&] {
    set_cpu_online(cpu, true);
    go.open();
  };
  CHECK_EQ(watch_during("--pid " + std::to_string(target.pid()), act), "at once\n");
}

TEST(the_admit_list_picks_processes_on_the_whole_machine) {
  require_root();
  const auto act = [] {
    harness::in_child([] { say("child 1"); });
    say("parent 1");
    harness::in_child([] { say("child 2"); });
    say("parent 2");
  };
  const std::string self = std::to_string(getpid());
  CHECK_EQ(watch_during("-a -n 2 --admit " + self, act), "parent 1\nparent 2\n");
  CHECK_EQ(watch_during("-a -n 2 --mute " + self, act), "child 1\nchild 2\n");
}

}  // namespace
