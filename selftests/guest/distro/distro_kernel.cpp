// SPDX-License-Identifier: GPL-2.0
// The series beside what distributions turn on: modules, nohz_full and seccomp.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <perf_marker.h>
#include <sys/syscall.h>

#include "guest/persistent/fixture.hpp"

using namespace persistent;

namespace {

// Answers one system call with `action`.
void filter(uint32_t call, uint32_t action) {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                        BPF_STMT(BPF_RET | BPF_K, action),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(code), code};
  CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  harness::require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program),
                   "this test needs CONFIG_SECCOMP_FILTER");
}

bool tick_is_stopped(int cpu) {
  const std::string timers = read_file("/proc/timer_list");
  const size_t at = timers.find(".tick_stopped", timers.find(strf("\ncpu: %d\n", cpu)));
  return timers.at(timers.find('\n', at) - 1) == '1';
}

}  // namespace

TEST(a_persistent_event_holds_its_tracepoints_module) {
  const std::string events = "sample-trace:foo_bar";
  const Name early;
  CHECK_EQ(command(early.str() + "=" + events), -ENOENT);
  harness::require(!harness::shell("modprobe trace_events_sample").status,
                   "this test needs CONFIG_SAMPLE_TRACE_EVENTS=m");
  const Name name = define(events);
  CHECK(eventually([&] { return !tool("tail " + name.str()).out.empty(); }));
  CHECK_CONTAINS(tool("tail " + name.str()).out, events + ": foo=hello");
  CHECK_NE(harness::shell("rmmod trace_events_sample").status, 0);
  name.remove();
  CHECK(eventually([] { return !harness::shell("rmmod trace_events_sample").status; }));
}

TEST(a_nohz_full_cpu_keeps_its_tick_off_and_still_wakes_a_reader) {
  const std::string list = "/sys/devices/system/cpu/nohz_full";
  const int isolated = access(list.c_str(), R_OK) ? 0 : atoi(read_file(list).c_str());
  harness::require(isolated, "this test needs nohz_full=1");
  const Name name = define("marker,pages=1");
  Tap tap(name, isolated, kConsumer);
  pin_to(0);
  const Gate spinning;
  Child sender([&] {
    pin_to(isolated);
    spinning.open();
    // Busy and alone, so that only an event could need the tick.
    while (access("send", F_OK)) {
    }
    say("from the quiet CPU");
    for (;;) getppid();
  });
  spinning.wait();
  CHECK(eventually([&] { return tick_is_stopped(isolated); }));

  Child reader([&] { CHECK_EQ(poll_for_ever(tap.fd()), POLLIN); });
  await_sleep(reader.pid());
  write_file("send", "");
  reader.join();
  CHECK_EQ(tap.take(), Texts{"from the quiet CPU"});
  CHECK(eventually([&] { return tick_is_stopped(isolated); }));
}

TEST(a_seccomp_filter_closes_one_route_and_no_other) {
  Listener listener;
  filter(__NR_perf_marker, SECCOMP_RET_ERRNO | ENOSYS);
  for (const Route& route : all_routes()) {
    const bool closed = route.is(kSyscall | kSyscallAll);
    CHECK_EQ(route.send(listener.fd(), 0, route.name), closed ? -ENOSYS : 0);
    CHECK_EQ(listener.texts(), closed ? Texts{} : Texts{route.name});
  }
}

// A sandbox that was written before the system call existed may kill whoever tries it.
TEST(the_library_survives_a_filter_that_kills_for_the_new_system_call) {
  Listener listener;
  filter(__NR_perf_marker, SECCOMP_RET_KILL_PROCESS);
  PERF_MARK("alive");
  CHECK_EQ(listener.texts(), Texts{"alive"});
}
