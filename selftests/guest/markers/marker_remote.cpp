// SPDX-License-Identifier: GPL-2.0
// Sending to a listener that does not cover the sender.
#include <sched.h>
#include <sys/wait.h>

#include <atomic>
#include <map>
#include <thread>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

// Sends one marker and checks that it names the caller and gives nothing else away.
Heard check_uncovered(const Route& route, Listener& listener) {
  route.say(listener, "from afar");
  Heard marker = listener.one();
  CHECK_EQ(marker.text(), "from afar");
  CHECK_EQ(marker.pid, getpid());
  CHECK_EQ(marker.tid, gettid());
  CHECK_EQ(marker.ip == 0, route.is(kWrites));
  CHECK(!marker.has_state());
  return marker;
}

// Returns once it is running on `cpu`, where it stays busy.
harness::Child spinner(int cpu) {
  const Gate there;
  harness::Child child([&] {
    pin_to(cpu);
    there.open();
    for (;;) getppid();
  });
  there.wait();
  return child;
}

}  // namespace

ROUTE_TEST(reaches_a_sleeping_task, kToDescriptor) {
  const harness::Child watched(pause);
  Listener listener(stateful_attr(), Scope::of_task(watched.pid()));
  const uint64_t before = monotonic_ns();
  const Heard marker = check_uncovered(route, listener);
  CHECK(before <= marker.time && marker.time <= monotonic_ns());
  CHECK_EQ(listener.count().value, 1);
}

ROUTE_TEST(reaches_a_task_that_runs_on_another_cpu, kToDescriptor) {
  pin_to(nth_cpu(0));
  const harness::Child watched = spinner(nth_cpu(1));
  Listener listener(stateful_attr(), Scope::of_task(watched.pid()));
  // Something else may have that CPU for a moment.
  CHECK(
      eventually([&] { return std::cmp_equal(check_uncovered(route, listener).cpu, nth_cpu(1)); }));
}

ROUTE_TEST(a_bound_ring_is_written_on_its_own_cpu, kToDescriptor) {
  const int theirs = nth_cpu(1);
  const harness::Child here = spinner(pin_to(nth_cpu(0)));
  const harness::Child bystander = spinner(theirs);
  const Cgroup cgroup;
  for (const Scope& scope :
       {Scope::of_cpu(theirs), Scope::of_cgroup(cgroup.fd(), theirs), Scope::of_task(0, theirs),
        Scope::of_task(here.pid(), theirs), Scope::of_task(bystander.pid(), theirs)}) {
    Listener listener(stateful_attr(), scope);
    CHECK_EQ(check_uncovered(route, listener).cpu, theirs);
  }
}

ROUTE_TEST(another_thread_or_user_may_send, kToDescriptor) {
  Listener listener(stateful_attr());
  in_thread([&] { check_uncovered(route, listener); });
  harness::Child child([&] {
    become_unprivileged();
    route.say(listener, "another user");
  });
  const pid_t pid = child.pid();
  child.join();
  CHECK_EQ(listener.one().pid, pid);
}

ROUTE_TEST(filter_and_state_still_apply, kToDescriptor) {
  const harness::Child watched(pause);
  perf_event_attr attr = marker_attr(PERF_SAMPLE_MARKER);
  attr.config1 = 5;
  Listener listener(attr, Scope::of_task(watched.pid()));
  CHECK_EQ(route.send(listener.fd(), 4, "filtered"), 0);
  CHECK_EQ(route.send(listener.fd(), 5, "taken"), 0);
  listener.disable();
  CHECK_EQ(route.send(listener.fd(), 5, "disabled"), 0);
  CHECK_EQ(listener.texts(), Texts{"taken"});
  listener.enable();
  listener.unmap();
  CHECK_EQ(route.send(listener.fd(), 5, "no ring"), 0);
  CHECK_EQ(listener.count().value, 2);
}

// These fields come from `current`, which on the ring's CPU is somebody else.
ROUTE_TEST(no_field_describes_a_bystander, kToDescriptor) {
  const Cgroup cgroup;
  pin_to(nth_cpu(0));
  const harness::Child bystander = spinner(nth_cpu(1));
  cgroup.enter();
  perf_event_attr attr = marker_attr(kPlain | PERF_SAMPLE_CGROUP);
  attr.sample_id_all = 1;
  Listener covering(attr);
  route.say(covering, "reference");
  Listener listener(attr, Scope::of_cpu(nth_cpu(1)));
  listener.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
  CHECK_EQ(route.send(listener.fd(), 0, "lost"), -ENOSPC);
  listener.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
  route.say(listener, "written");

  const auto lost = listener.ring().at(0, listener.ring().head());
  if (!lost) FAIL("the ring is empty");
  CHECK_EQ(lost_count(*lost), 1);
  CHECK_EQ(parse_trailer(attr, *lost).value_or(Sample{}).tid, gettid());
  CHECK_EQ(listener.one().cgroup, covering.one().cgroup);
}

ROUTE_TEST(heirs_keep_a_listener_alive, kToDescriptor) {
  CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  const Gate start;
  const Gate end;
  harness::Child watched([&] {
    start.wait();
    if (fork() == 0) end.wait();
  });
  Listener listener(inherited_attr(), Scope::of_task(watched.pid(), nth_cpu(0)));
  start.open();
  watched.join();
  route.say(listener, "the heir lives");
  listener.disable();
  route.say(listener, "disabled");
  end.open();
  CHECK_LT(0, wait(nullptr));
  CHECK_EQ(route.send(listener.fd(), 0, "nobody is left"), -ESRCH);
  CHECK_EQ(listener.texts(), Texts{"the heir lives"});
  CHECK_EQ(listener.count().value, 1);
}

// When a task switches to its own child, perf swaps their contexts, so the original event can
// exit with the child while its task lives on with the copy.
ROUTE_TEST(a_listener_survives_swapped_contexts, kToDescriptor) {
  const int cpu = pin_to();
  const Gate go;
  const Gate done;
  const harness::Child watched([&] {
    for (;;) {
      go.wait();
      harness::in_child([] {});
      say("which copy?");
      done.open();
    }
  });
  Listener listener(inherited_attr(kPlain | PERF_SAMPLE_STREAM_ID),
                    Scope::of_task(watched.pid(), cpu));
  const auto round = [&] {
    go.open();
    done.wait();
    return listener.take();
  };
  uint64_t sent = 0;
  CHECK(eventually([&] {
    ++sent;
    return round().at(0).stream_id != listener.id();
  }));

  CHECK_EQ(route.send(listener.fd(), 5, "still there"), 0);
  CHECK_EQ(listener.one().type, 5);
  CHECK_EQ(listener.count().value, sent + 1);
  listener.control(PERF_EVENT_IOC_DISABLE_UEVENT, watched.pid());
  CHECK_EQ(round().size(), 0);
}

ROUTE_TEST(two_cpus_send_while_the_task_migrates, kToDescriptor) {
  constexpr unsigned kLeast = 200;
  constexpr unsigned kMoves = 20;
  const int cpus[] = {nth_cpu(0), nth_cpu(1)};
  const auto payload = [](unsigned number) { return bytes_of(number) + pattern(number % 97); };
  std::optional<Listener> listener;
  std::atomic<unsigned> moves = 0;
  std::atomic<int> busy = 2;
  std::atomic<unsigned> sent = 0;
  const Gate opened;
  const auto send = [&](unsigned number) {
    const int result = route.send(listener->fd(), 7, payload(number));
    CHECK(result == 0 || result == -ENOSPC);
    ++sent;
    return result == 0;
  };

  std::thread watched([&] {
    listener.emplace();
    opened.open();
    for (unsigned number = 0; busy; ++moves) {
      pin_to(cpus[moves % 2]);
      for (int i = 0; i < 3; ++i) number += send(number);
    }
  });
  opened.wait();
  const auto sender = [&](int cpu) {
    pin_to(cpu);
    for (unsigned number = 0; number < kLeast || moves < kMoves;) {
      number += send(number);
      if (number % 8 == 0) sched_yield();
    }
    --busy;
  };
  std::thread first(sender, cpus[0]);
  std::thread second(sender, cpus[1]);

  std::map<uint32_t, unsigned> next;
  uint64_t written = 0;
  const auto drain = [&] {
    for (const Heard& marker : listener->take()) {
      CHECK_EQ(marker.data, payload(next[marker.tid]++));
      ++written;
    }
  };
  for (; busy; usleep(2000)) drain();
  for (std::thread* thread : {&watched, &first, &second}) thread->join();
  drain();
  CHECK_EQ(next.size(), 3);
  CHECK_EQ(listener->count().value, sent.load());
  CHECK_EQ(written + listener->count().lost, sent.load());
}

// The task's exit record goes into the same ring from a context that is no longer active.
TEST(sending_races_with_the_tasks_exit) {
  perf_event_attr attr = marker_attr();
  attr.task = 1;
  pin_to(nth_cpu(0));
  for (int round = 0; round < 20; ++round) {
    const Gate start;
    harness::Child watched([&] {
      pin_to(nth_cpu(1));
      start.wait();
    });
    Listener listener(attr, Scope::of_task(watched.pid()));
    start.open();
    int result;
    while ((result = send_ioctl(listener.fd(), 0, "racing")) == 0) {
      CHECK_EQ(listener.one().text(), "racing");
    }
    CHECK_EQ(result, -ESRCH);
    watched.join();
    CHECK_EQ(listener.texts(), Texts{});
  }
}
