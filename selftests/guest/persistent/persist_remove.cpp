// SPDX-License-Identifier: GPL-2.0
// Removal under readers and writers.
#include <csignal>

#include "guest/persistent/fixture.hpp"

using namespace persistent;

TEST(stops_recording_and_leaves_mappings_valid) {
  const int cpu = pin_to();
  const Name name = define("marker+" + kTracepoint);
  Tap consumer(name, cpu, kConsumer), observer(name, cpu);
  const Fd unmapped = open_file(name.cpu_path(cpu), kObserver);
  const uint64_t id = consumer.id();
  say("before");
  name.remove();
  say("after");
  fire(1);
  CHECK_EQ(name.refusal(cpu, kObserver), ENOENT);
  CHECK_EQ(Ring(unmapped.get(), 16, false).head(), observer.ring().head());
  CHECK_EQ(observer.texts(), Texts{"before"});
  CHECK_EQ(poll_now(observer.fd()), POLLIN | POLLHUP);
  CHECK_EQ(poll_now(observer.fd()), POLLHUP);
  CHECK_EQ(poll_now(consumer.fd()), POLLIN | POLLHUP);
  CHECK_EQ(consumer.take(), Texts{"before"});
  CHECK_EQ(poll_now(consumer.fd()), POLLHUP);
  CHECK_EQ(consumer.id(), id);
  CHECK_EQ(consumer.count().value, 1);
}

TEST(wakes_those_who_poll) {
  const int cpu = pin_to();
  const Name defined = define();
  const Name adopted;
  const Listener creator(marker_attr(), Scope::of_cpu(cpu));
  CHECK_EQ(adopted.adopt(creator), 0);
  const Tap consumer(defined, cpu, kConsumer), observer(defined, cpu);
  const Tap last_cpu(defined, possible_cpus().back());
  std::vector<Child> sleepers;
  for (const int fd : {creator.fd(), consumer.fd(), observer.fd(), last_cpu.fd()}) {
    await_sleep(sleepers.emplace_back([&] { CHECK_EQ(poll_for_ever(fd), POLLHUP); }).pid());
  }
  defined.remove();
  adopted.remove();
  for (Child& sleeper : sleepers) sleeper.join();
}

TEST(a_removed_listener_takes_no_marker_and_cannot_be_revived) {
  const int cpu = pin_to();
  const Name defined = define();
  const Name adopted;
  Listener creator(marker_attr(), Scope::of_cpu(cpu));
  CHECK_EQ(adopted.adopt(creator), 0);
  Tap consumer(defined, cpu, kConsumer);
  defined.remove();
  adopted.remove();
  for (const Event* event : std::initializer_list<const Event*>{&consumer, &creator}) {
    for (const int from : {nth_cpu(1), cpu}) {
      pin_to(from);
      for (const Route& route : all_routes()) {
        CHECK_EQ(route.send(event->fd(), 0, "x"), route.is(kToEveryone) ? 0 : -ENODEV);
      }
      CHECK_EQ(send_write(event->fd(), "x"), -ENODEV);
    }
    CHECK_EQ(event->try_control(PERF_EVENT_IOC_ENABLE), -ENODEV);
    CHECK_EQ(event->try_control(PERF_EVENT_IOC_PAUSE_OUTPUT, 0), -ENODEV);
    say("unheard");
    CHECK_EQ(event->count().value, 0);
  }
  CHECK_EQ(consumer.texts(), Texts{});
  CHECK_EQ(creator.texts(), Texts{});
}

TEST(stops_an_event_that_was_redirected_but_never_joined) {
  const int cpu = pin_to();
  const Name name;
  Listener owner(marker_attr(), Scope::of_cpu(cpu));
  const Event guest(marker_attr(), Scope::of_cpu(cpu));
  guest.control(PERF_EVENT_IOC_SET_OUTPUT, owner.fd());
  CHECK_EQ(name.adopt(owner), 0);
  say("twice");
  name.remove();
  say("never");
  CHECK_EQ(owner.texts(), (Texts{"twice", "twice"}));
}

TEST(old_descriptors_do_not_reach_a_new_owner_of_the_name) {
  const int cpu = pin_to();
  const Name name = define();
  Tap old(name, cpu, kConsumer);
  const Fd old_description = open_file(name.path("rings"), O_RDONLY);
  name.remove();
  CHECK_EQ(command(name.str() + "=marker"), 0);
  say("new");
  CHECK_EQ(Tap(name, cpu, kConsumer).take(), Texts{"new"});
  CHECK_EQ(old.texts(), Texts{});
  char byte;
  CHECK_EQ(result_of(read(old_description.get(), &byte, 1)), -ENODEV);
  CHECK_NE(error_of([&] { open_file(strf("/proc/self/fd/%d", old.fd()), O_RDONLY); }), 0);
}

TEST(is_immediate_under_a_busy_writer_and_opener) {
  const int cpu = nth_cpu(1);
  pin_to(nth_cpu(0));
  const Name name;
  Child busy([&] {
    pin_to(cpu);
    for (;;) {
      say_numbers(20);
      const int refused = name.refusal(cpu, kConsumer);
      CHECK(!refused || refused == ENOENT || refused == ENODEV);
    }
  });
  for (int round = 0; round < 10; ++round) {
    CHECK_EQ(command(name.str() + "=marker,overwrite"), 0);
    Tap observer(name, cpu);
    CHECK_EQ(poll_for_ever(observer.fd()), POLLIN);
    name.remove();
    const uint64_t head = observer.ring().head();
    usleep(10'000);
    CHECK_EQ(observer.ring().head(), head);
    CHECK_LT(0, observer.texts().size());
  }
  kill(busy.pid(), SIGKILL);
  CHECK_EQ(busy.wait(), SIGKILL);
}
