// SPDX-License-Identifier: GPL-2.0
// Consumers and observers, full rings and overwrite rings.
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "guest/persistent/fixture.hpp"

using namespace persistent;

TEST(one_consumer_and_any_number_of_observers) {
  const int cpu = pin_to();
  const Name name = define();
  say("for all");
  std::vector<Tap> observers;
  observers.reserve(20);
  while (observers.size() < 20) observers.emplace_back(name, cpu);
  CHECK(!name.ring(cpu).consumer);
  {
    const Tap consumer(name, cpu, kConsumer);
    CHECK(name.ring(cpu).consumer);
    CHECK_EQ(name.refusal(cpu, kConsumer), EBUSY);
    CHECK_NE(name.refusal(cpu, O_WRONLY), 0);
    CHECK_EQ(name.refusal(cpu, kObserver), 0);
    CHECK_EQ(name.refusal(nth_cpu(1), kConsumer), 0);
  }
  CHECK_EQ(name.refusal(cpu, kConsumer), 0);
  for (Tap& observer : observers) CHECK_EQ(observer.texts(), Texts{"for all"});
}

TEST(a_mapping_alone_keeps_the_consumers_place) {
  const int cpu = pin_to();
  const Name name = define();
  {
    const Ring mapping(open_file(name.cpu_path(cpu), kConsumer).get(), 16);
    CHECK_EQ(name.refusal(cpu, kConsumer), EBUSY);
  }
  CHECK_EQ(name.refusal(cpu, kConsumer), 0);
}

// The last munmap() of an ordinary event detaches its ring.
TEST(the_next_consumer_resumes_at_the_last_ones_tail) {
  const int cpu = pin_to();
  const Name name = define();
  for (int round = 0; round < 3; ++round) {
    say_numbers(2, 2 * round);
    CHECK_EQ(Tap(name, cpu).texts(), numbers(2, 2 * round));
    CHECK_EQ(Tap(name, cpu, kConsumer).take(), numbers(2, 2 * round));
  }
  say_numbers(2);
  {
    Tap first(name, cpu, kConsumer);
    first.ring().set_tail(first.ring().tail() + first.samples()[0].size());
  }
  CHECK_EQ(Tap(name, cpu, kConsumer).take(), numbers(1, 1));
}

TEST(a_ring_is_mapped_whole_and_shared) {
  const Name name = define("marker,pages=4");
  for (const int role : {kObserver, kConsumer}) {
    const Fd fd = open_file(name.cpu_path(nth_cpu(0)), role);
    const auto map = [&](size_t pages, int flags, size_t offset) {
      void* const at =
          mmap(nullptr, pages * page_size(), PROT_READ, flags, fd.get(), offset * page_size());
      return at == MAP_FAILED ? errno : munmap(at, pages * page_size());
    };
    CHECK_EQ(map(5, MAP_SHARED, 0), 0);
    for (const size_t pages : {1, 3, 4, 9}) CHECK_EQ(map(pages, MAP_SHARED, 0), EINVAL);
    CHECK_EQ(map(5, MAP_PRIVATE, 0), EINVAL);
    CHECK_EQ(map(5, MAP_SHARED, 5), EINVAL);
  }
}

TEST(a_consumer_is_readable_while_there_is_a_backlog) {
  const int cpu = pin_to();
  const Name name = define();
  say("from before the open");
  Tap consumer(name, cpu, kConsumer);
  CHECK_EQ(poll_now(consumer.fd()), POLLIN);
  CHECK_EQ(poll_now(consumer.fd()), POLLIN);
  consumer.take();
  CHECK_EQ(poll_now(consumer.fd()), 0);
  say("one is enough");
  CHECK_EQ(poll_now(consumer.fd()), POLLIN);
}

// An ordinary event has one flag, which the first to poll clears for all.
TEST(each_observer_is_told_of_each_move_once) {
  const int cpu = pin_to();
  const Name name = define();
  const Tap first(name, cpu), second(name, cpu);
  Tap consumer(name, cpu, kConsumer);
  CHECK_EQ(poll_now(first.fd()), 0);
  for (int round = 0; round < 2; ++round) {
    say("x");
    CHECK_EQ(poll_now(first.fd()), POLLIN);
    CHECK_EQ(poll_now(first.fd()), 0);
    CHECK_EQ(poll_now(consumer.fd()), POLLIN);
    consumer.take();
    CHECK_EQ(poll_now(second.fd()), POLLIN);
    CHECK_EQ(poll_now(second.fd()), 0);
  }
  CHECK_EQ(poll_now(Tap(name, cpu).fd()), POLLIN);
}

TEST(one_record_wakes_every_sleeper) {
  const int cpu = pin_to();
  const Name defined = define("marker+" + kTracepoint);
  const Name adopted;
  CHECK_EQ(adopted.adopt(Listener(tracepoint_attr(), Scope::of_cpu(cpu))), 0);
  const Gate ready;
  std::vector<Child> sleepers;
  for (const Name* name : {&defined, &adopted}) {
    for (const int role : {kObserver, kConsumer, kObserver}) {
      sleepers.emplace_back([&] {
        pin_to(nth_cpu(sleepers.size() % 2));
        Tap tap(*name, cpu, role);
        ready.open();
        CHECK_EQ(poll_for_ever(tap.fd()), POLLIN);
        CHECK_EQ(tap.texts(), Texts{"fired 1"});
      });
      ready.wait();
      await_sleep(sleepers.back().pid());
    }
  }
  fire(1);
  for (Child& sleeper : sleepers) sleeper.join();
}

TEST(no_wakeup_is_missed_in_a_long_exchange) {
  const int cpu = pin_to();
  const Name name = define();
  constexpr int kRounds = 200;
  for (const uint32_t trigger : {0U, static_cast<uint32_t>(EPOLLET)}) {
    Tap consumer(name, cpu, kConsumer);
    const Fd epoll(epoll_create1(0));
    epoll_event event{EPOLLIN | trigger, {}};
    CHECK_EQ(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, consumer.fd(), &event), 0);
    const Gate next;
    Child sender([&] {
      pin_to(cpu);
      for (int i = 0; i < kRounds; ++i) {
        next.wait();
        say_numbers(1, i);
      }
    });
    pin_to(nth_cpu(1));
    for (int i = 0; i < kRounds; ++i) {
      next.open();
      CHECK_EQ(epoll_wait(epoll.get(), &event, 1, -1), 1);
      CHECK_EQ(consumer.take(), numbers(1, i));
    }
    sender.join();
  }
}

ROUTE_TEST(a_consumer_sends, kToDescriptor) {
  const int cpu = pin_to();
  const Name name = define(kTracepoint + "+marker");
  Tap consumer(name, cpu, kConsumer);
  route.say(consumer, "near");
  pin_to(nth_cpu(1));
  CHECK_EQ(route.send(consumer.fd(), 42, "far"), 0);
  CHECK_EQ(consumer.texts(), (Texts{"near", "far"}));
  CHECK_EQ(decode(consumer.attr(), {consumer.samples()[1]}).type, 42);
  CHECK_EQ(Tap(name, nth_cpu(1)).texts(), Texts{});
}

TEST(a_ring_without_marker_is_no_listener) {
  const Tap consumer(define(kTracepoint), nth_cpu(0), kConsumer);
  for (const Route& route : all_routes()) {
    if (route.is(kToDescriptor)) CHECK_EQ(route.send(consumer.fd(), 0, "x"), -EINVAL);
  }
}

TEST(read_id_and_filter_address_the_first_event) {
  const int cpu = pin_to();
  const Name name = define(kTracepoint + "+marker");
  Tap consumer(name, cpu, kConsumer), observer(name, cpu);
  consumer.control(PERF_EVENT_IOC_SET_FILTER, reinterpret_cast<uintptr_t>("oom_score_adj > 5"));
  for (const int number : {5, 6, 7}) fire(number);
  say("unfiltered");
  CHECK_EQ(observer.texts(), (Texts{"fired 6", "fired 7", "unfiltered"}));
  const uint64_t id = name.ring(cpu).events[0].id;
  for (const Tap* tap : {&consumer, &observer}) {
    std::vector<uint64_t> words(3);
    CHECK_EQ(read(tap->fd(), words.data(), 24), 24);
    CHECK_EQ(words, (std::vector<uint64_t>{2, id, 0}));
    CHECK_EQ(tap->id(), id);
  }
}

TEST(enable_and_disable_address_all_events_of_the_ring) {
  const int cpu = pin_to();
  const Name name = define(kTracepoint + "+marker");
  Tap(name, cpu, kConsumer).disable();
  fire(1);
  say("off");
  pin_to(nth_cpu(1));
  say("another ring");
  CHECK_EQ(Tap(name, nth_cpu(1)).texts(), Texts{"another ring"});
  pin_to(cpu);
  Tap(name, cpu, kConsumer).enable();
  fire(2);
  say("on");
  CHECK_EQ(Tap(name, cpu).texts(), (Texts{"fired 2", "on"}));
}

TEST(the_last_close_unpauses_and_resets_the_type) {
  const int cpu = pin_to();
  const Name name = define();
  Fd duplicate;
  {
    const Tap consumer(name, cpu, kConsumer);
    consumer.control(PERF_EVENT_IOC_SET_MARKER_TYPE, 9);
    consumer.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
    duplicate.reset(dup(consumer.fd()));
  }
  CHECK_EQ(name.refusal(cpu, kObserver), 0);
  CHECK(name.ring(cpu).paused);
  CHECK_EQ(send_write(duplicate.get(), "paused"), -ENOSPC);
  duplicate.reset();
  CHECK(!name.ring(cpu).paused);
  Tap next(name, cpu, kConsumer);
  CHECK_EQ(send_write(next.fd(), "running"), 0);
  CHECK_EQ(next.texts(), Texts{"running"});
  CHECK_EQ(decode(next.attr(), {next.samples()[0]}).type, 0);
  CHECK_EQ(next.count().lost, 1);
}

TEST(a_full_ring_keeps_the_oldest_and_counts_the_rest) {
  const int cpu = pin_to();
  const Name name = define("marker,pages=1");
  say_numbers(2000);
  Tap consumer(name, cpu, kConsumer);
  CHECK_EQ(send_write(consumer.fd(), "2000"), -ENOSPC);
  const Texts kept = consumer.take();
  CHECK_LT(10, kept.size());
  CHECK_EQ(kept, numbers(kept.size()));
  const uint64_t lost = 2001 - kept.size();
  CHECK_EQ(consumer.count().value, 2001);
  CHECK_EQ(consumer.count().lost, lost);
  CHECK_EQ(name.ring(cpu).lost, lost);
  CHECK_EQ(name.ring(cpu).events[0].lost, lost);

  say("room again");
  const Record report = consumer.ring().at(consumer.ring().tail(), page_size()).value();
  CHECK_EQ(lost_count(report), lost);
  CHECK_EQ(parse_trailer(consumer.attr(), report).value().id, consumer.id());
  CHECK_EQ(consumer.take(), Texts{"room again"});
}

TEST(an_overwrite_ring_keeps_the_newest_whatever_the_tail) {
  const int cpu = pin_to();
  const Name name = define("marker,pages=1,overwrite");
  Tap consumer(name, cpu, kConsumer);
  CHECK(consumer.attr().write_backward);
  for (const uint64_t tail : {0UL, -64UL, 12345UL}) {
    consumer.ring().set_tail(tail);
    say_numbers(2000);
    const Texts kept = consumer.texts();
    CHECK_EQ(kept.size(), page_size() / consumer.samples()[0].size());
    CHECK_EQ(kept, numbers(kept.size(), 2000 - kept.size()));
    CHECK_EQ(poll_now(consumer.fd()), POLLIN);
    CHECK_EQ(poll_now(consumer.fd()), 0);
  }
  CHECK_EQ(consumer.count().lost, 0);
}

TEST(a_crashed_tasks_last_markers_are_in_an_overwrite_ring) {
  const Name name = define("marker,pages=1,overwrite");
  Child doomed([] {
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGSEGV, SIG_DFL);
    for (int i = 0; i < 3000; i += 10) {
      pin_to(nth_cpu(i / 10 % 2));
      say_numbers(10, i);
    }
    raise(SIGSEGV);
  });
  CHECK_EQ(WTERMSIG(doomed.wait()), SIGSEGV);
  const Texts events = events_in(tool("tail " + name.str()).out);
  CHECK_LE(50, events.size());
  for (int i = 1; i <= 50; ++i) CHECK_EQ(events.end()[-i], strf("marker: %d", 3000 - i));
}
