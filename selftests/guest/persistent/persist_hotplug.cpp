// SPDX-License-Identifier: GPL-2.0
// CPUs that go and come. perf itself never puts an event back on one.
#include "guest/persistent/fixture.hpp"

using namespace persistent;

namespace {

// The test guest boots with its last CPU possible but not online.
int spare_cpu() {
  const int cpu = possible_cpus().back();
  harness::require(cpu > online_cpus().back() + 1,
                   "this test needs two spare CPUs: boot 4 with maxcpus=2");
  return cpu;
}

void say_on(int cpu, const std::string& text, int number = 0) {
  in_child([&] {
    pin_to(cpu);
    say(text);
    if (number) fire(number);
  });
}

void cycle(int cpu) {
  set_cpu_online(cpu, false);
  set_cpu_online(cpu, true);
}

}  // namespace

TEST(a_cpu_that_first_comes_online_later_is_covered) {
  const int cpu = spare_cpu();
  const Name name = define("marker+" + kTracepoint);
  Tap opened_early(name, cpu);
  CHECK(!name.ring(cpu).online);
  set_cpu_online(cpu, true);
  CHECK(name.ring(cpu).online);
  say_on(cpu, "newcomer", 1);
  CHECK_EQ(opened_early.texts(), (Texts{"newcomer", "fired 1"}));
}

// Unlike the test above, this does not depend on which tests have run before it.
TEST(a_boot_event_covers_a_cpu_that_was_not_booted) {
  const Name name = Name::from_boot("renames");
  const int cpu = spare_cpu();
  set_cpu_online(cpu, true);
  pin_to(cpu);
  CHECK_EQ(prctl(PR_SET_NAME, "on-the-spare"), 0);
  CHECK_CONTAINS(Tap(name, cpu).samples().back(), "on-the-spare");
  CHECK_EQ(name.info().origin, "boot");
}

TEST(recording_resumes_when_the_cpu_is_back) {
  const int cpu = nth_cpu(1);
  const Name name = define("marker+" + kTracepoint);
  Tap consumer(name, cpu, kConsumer);
  for (int round = 1; round <= 2; ++round) {
    say_on(cpu, "up", round);
    set_cpu_online(cpu, false);
    CHECK_EQ(send_write(consumer.fd(), "down"), -ENODEV);
    CHECK_EQ(poll_now(consumer.fd()), POLLIN);
    CHECK_EQ(consumer.count().value, 2 * round - 1);
    CHECK_EQ(Tap(name, cpu).texts(), (Texts{"up", strf("fired %d", round)}));
    consumer.take();
    set_cpu_online(cpu, true);
    CHECK_EQ(send_write(consumer.fd(), "back"), 0);
    CHECK_EQ(consumer.take(), Texts{"back"});
  }
}

TEST(adopted_events_resume_too) {
  const int cpu = nth_cpu(1);
  const Cgroup cgroup;
  const Name of_cpu, of_cgroup, of_task;
  CHECK_EQ(of_cpu.adopt(Listener(marker_attr(), Scope::of_cpu(cpu))), 0);
  CHECK_EQ(of_cgroup.adopt(Listener(marker_attr(), Scope::of_cgroup(cgroup.fd(), cpu))), 0);
  CHECK_EQ(of_task.adopt(Listener(marker_attr(), Scope::of_task(0, cpu))), 0);
  cycle(cpu);
  say_on(cpu, "a child");
  cgroup.enter();
  pin_to(cpu);
  say("all three");
  CHECK_EQ(Tap(of_cpu, cpu).texts(), (Texts{"a child", "all three"}));
  CHECK_EQ(Tap(of_cgroup, cpu).texts(), Texts{"all three"});
  CHECK_EQ(Tap(of_task, cpu).texts(), Texts{"all three"});
}

TEST(enabled_and_disabled_survive_and_can_change_while_offline) {
  const int cpu = nth_cpu(1);
  Tap stays_off(define(), cpu, kConsumer);
  Tap turned_on(define(), cpu, kConsumer);
  Tap turned_off(define(), cpu, kConsumer);
  stays_off.disable();
  turned_on.disable();
  set_cpu_online(cpu, false);
  turned_on.enable();
  turned_off.disable();
  set_cpu_online(cpu, true);
  say_on(cpu, "x");
  CHECK_EQ(stays_off.texts(), Texts{});
  CHECK_EQ(turned_on.texts(), Texts{"x"});
  CHECK_EQ(turned_off.texts(), Texts{});
}

TEST(the_creator_too_can_enable_and_disable_while_offline) {
  const int cpu = nth_cpu(1);
  Listener turned_on(marker_attr(), Scope::of_cpu(cpu));
  Listener turned_off(marker_attr(), Scope::of_cpu(cpu));
  CHECK_EQ(Name().adopt(turned_on), 0);
  CHECK_EQ(Name().adopt(turned_off), 0);
  turned_on.disable();
  set_cpu_online(cpu, false);
  turned_on.enable();
  turned_off.disable();
  set_cpu_online(cpu, true);
  say_on(cpu, "x");
  CHECK_EQ(turned_on.texts(), Texts{"x"});
  CHECK_EQ(turned_off.texts(), Texts{});
}

TEST(a_sleeper_is_woken_after_its_cpu_returns) {
  const int cpu = nth_cpu(1);
  const Name name = define();
  set_cpu_online(cpu, false);
  const Fd consumer = open_file(name.cpu_path(cpu), kConsumer);
  Child sleeper([&] { CHECK_EQ(poll_for_ever(consumer.get()), POLLIN); });
  await_sleep(sleeper.pid());
  set_cpu_online(cpu, true);
  say_on(cpu, "wake up");
  sleeper.join();
}

TEST(a_sparse_set_of_cpus) {
  const int high = spare_cpu();
  const int low = nth_cpu(0);
  const int gone = nth_cpu(1);
  set_cpu_online(high, true);
  set_cpu_online(gone, false);
  const Name name = define("marker,overwrite");
  say_on(high, "high");
  say_on(low, "low");
  set_cpu_online(high, false);
  const std::string read = tool("tail " + name.str()).out;
  CHECK_EQ(events_in(read), (Texts{"marker: high", "marker: low"}));
  CHECK_CONTAINS(read, strf("[%03d]", high));
  CHECK_EQ(Tap(name, gone).texts(), Texts{});
}

TEST(a_removed_event_does_not_come_back_with_its_cpu) {
  const int cpu = nth_cpu(1);
  const Name name = define();
  Tap observer(name, cpu);
  set_cpu_online(cpu, false);
  name.remove();
  set_cpu_online(cpu, true);
  say_on(cpu, "x");
  CHECK_EQ(observer.count().value, 0);
  CHECK_EQ(poll_now(observer.fd()), POLLHUP);
}
