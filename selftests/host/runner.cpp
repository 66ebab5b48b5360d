// SPDX-License-Identifier: GPL-2.0
// qemu/run's own behaviour, with real guests.
#include <unistd.h>

#include <filesystem>

#include "harness/harness.hpp"

using harness::Output;
using harness::shell;
using harness::source_path;
using namespace perfrecord::core;

namespace {

// A boot may have to build the kernel first.
constexpr int kBoot = 1800;

Output run(const std::string& arguments, std::string_view input = {}) {
  return shell("'" + source_path("qemu/run") + "' " + arguments, input);
}

std::string provoke(const std::string& crash) {
  return "echo " + crash + " >/sys/kernel/debug/provoke-crash/DIRECT";
}

}  // namespace

TEST_WITHIN(a_command_keeps_its_words_streams_and_status, kBoot) {
  const Output got = run(R"sh(-- sh -c 'printf "[%s]" "$@"; echo "to stderr" >/dev/stderr
                                        sleep 1000 & exit 7' - "it's" 'a  $b' '')sh");
  CHECK_EQ(got.status, 7);
  CHECK_EQ(got.out, "[it's][a  $b][]");
  CHECK_CONTAINS(got.err, "to stderr\n");
}

TEST_WITHIN(only_a_shared_folder_is_written_on_the_host, kBoot) {
  std::filesystem::create_directory("a, share");
  write_file("seen", "from the host\n");
  const Output got = run("--cpus 3 --append runner.word=1 --share 'a, share'", R"sh(
      cat seen; nproc; grep -o runner.word=1 /proc/cmdline
      echo out >'a, share/file'; echo lost >seen; ! touch /usr/file)sh");
  CHECK_EQ(got.out, "from the host\n3\nrunner.word=1\n");
  CHECK_EQ(got.status, 0);
  CHECK_EQ(read_file("a, share/file"), "out\n");
  CHECK_EQ(read_file("seen"), "from the host\n");
}

TEST_WITHIN(perf_records_into_a_shared_folder_with_build_ids, kBoot) {
  const Output got = run("--share .", R"sh(
      perf record -N -e cpu-clock:u -o shared.data -- perl -e '$i++ while $i < 2e6' &&
      perf report --header-only -i shared.data >/dev/null && perf buildid-list -i shared.data)sh");
  CHECK_EQ(got.status, 0);
  CHECK_EQ(got.err.find("failed to mmap"), std::string::npos);
  CHECK_CONTAINS(got.out, "/perl");
}

// Here, since each needs a command line of its own.
TEST_WITHIN(the_persistent_limit_can_be_raised_in_time_for_boot_definitions, kBoot) {
  const std::string define = "--append perf_persistent=big=marker,pages=16384";
  const std::string list = " -- cat /sys/kernel/tracing/persistent_events";
  CHECK_EQ(run(define + list).out, "");
  CHECK_EQ(run(define + " --append sysctl.kernel.perf_event_persistent_kb=200000" + list).out,
           "big=marker,pages=16384\n");
}

TEST_WITHIN(the_persistent_limit_grows_with_the_possible_cpus, kBoot) {
  const Output got = run("--cpus 64 --append maxcpus=1", R"sh(
      cd /sys/kernel/tracing
      for n in {1..17}; do echo n$n=marker >>persistent_events; done 2>/dev/null
      wc -l <persistent_events)sh");
  CHECK_EQ(got.out, "16\n");
}

TEST_WITHIN(cpus_run_in_parallel_unless_they_take_turns, kBoot) {
  // Notes QEMU's arguments on their way to the real one.
  write_file("spy", R"sh(#!/bin/sh
      echo "$@" >"${0%/*}/arguments"; PATH=${PATH#*:} exec "${0##*/}" "$@")sh");
  CHECK_EQ(shell("install spy qemu-system-$(uname -m)").status, 0);
  setenv("PATH", (std::filesystem::current_path().string() + ":" + getenv("PATH")).c_str(), 1);
  for (const auto& [option, threads] : {std::pair{"", "multi"}, {"--turns", "single"}}) {
    CHECK_EQ(run(strf("--accel tcg %s -- nproc", option)).out, "2\n");
    CHECK_CONTAINS(read_file("arguments"), strf("tcg,thread=%s", threads));
  }
}

TEST_WITHIN(a_panic_is_123, kBoot) {
  const Output got = run("-- sh -c '" + provoke("PANIC") + "'");
  CHECK_EQ(got.status, 123);
  CHECK_CONTAINS(got.err, "Kernel panic");
}

TEST_WITHIN(a_warning_is_123_even_with_the_console_silenced, kBoot) {
  const Output got = run("-- sh -c 'dmesg -n 1; " + provoke("WARNING") + "; echo survived'");
  CHECK_EQ(got.out, "survived\n");
  CHECK_EQ(got.status, 123);
}

TEST_WITHIN(a_hang_is_124_and_leaves_no_qemu, kBoot) {
  const std::string tag = strf("runner.tag=%d", getpid());
  CHECK_EQ(run("--timeout 3 --append " + tag + " -- sleep 1000").status, 124);
  CHECK_EQ(shell("grep -la 'runner[.]" + tag.substr(7) + "' /proc/[0-9]*/cmdline").out, "");
}

TEST(a_base_that_contradicts_ksrc_is_refused) {
  write_file("Kbuild", "");
  write_file("Makefile", "VERSION = 7\nPATCHLEVEL = 3\n");
  setenv("KSRC", ".", 1);
  const Output got = run("--base 6.12 -- true");
  CHECK_EQ(got.status, 125);
  CHECK_CONTAINS(got.err, "KSRC, which is Linux 7.3");
}

TEST(a_bad_option_is_125_and_is_named) {
  for (const auto& [arguments, named] : {std::pair{"--cpus 0", "--cpus"},
                                         {"--timeout soon", "soon"},
                                         {"--base 2.6", "2.6"},
                                         {"--arch vax", "vax"},
                                         {"--share /nowhere", "/nowhere"},
                                         {"--icount --accel kvm", "--icount"},
                                         {"--frobnicate", "--frobnicate"}}) {
    const Output got = run(std::string(arguments) + " -- true");
    CHECK_EQ(got.status, 125);
    CHECK_CONTAINS(got.err, named);
  }
}

TEST(the_verdict_follows_the_log) {
  const auto verdict = [](const std::string& log, const std::string& late = "") {
    write_file("log", log);
    return shell("'" + source_path("qemu/verdict") + "' log " + late).status;
  };
  const std::string done = "[ 2.0] perf-markers: status 3\r\n";
  CHECK_EQ(verdict("[ 1.0] DEBUG is not a splat\n" + done), 3);
  for (const char* splat :
       {"WARNING: CPU: 0 PID: 1 at kernel/events/core.c:1", "BUG: KASAN: slab-use-after-free",
        "WARNING: possible circular locking dependency detected", "UBSAN: shift-out-of-bounds",
        "rcu: INFO: rcu_sched self-detected stall on CPU", "unreferenced object 0xffff (size 32):",
        "INFO: task a:1 blocked for more than 120 seconds.", "Internal error: Oops: 96000004"}) {
    CHECK_EQ(verdict(done + splat + "\n"), 123);
    CHECK_EQ(verdict(splat, "late"), 123);
  }
  CHECK_EQ(verdict(done + "BUG: nobody reads this\n", "2>/dev/full"), 123);
  CHECK_EQ(verdict("", "late"), 124);
  CHECK_EQ(verdict("[ 1.0] perf-markers: started\n"), 125);
  CHECK_EQ(shell("'" + source_path("qemu/verdict") + "' no-such-log").status, 125);
}

TEST_WITHIN(the_image_boots_with_no_shared_files, kBoot) {
  const Output made = shell("'" + source_path("qemu/image") + "' \"$PWD/image\"");
  CHECK_EQ(made.status, 0);
  CHECK_EQ(made.out.find("9p"), std::string::npos);
  std::string command = made.out;
  command.insert(command.rfind('\''),
                 " -- sh -c \"perf-selftests --strict marker_payload.; "
                 "perf-bench --benchmark_list_tests\"");
  const Output booted = shell("cd image && exec " + command);
  CHECK_CONTAINS(booted.out, " passed, 0 failed, 0 skipped");
  CHECK_CONTAINS(booted.out, "perf-markers: status 0");
}
