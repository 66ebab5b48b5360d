// SPDX-License-Identifier: GPL-2.0
// Whom a listener covers: tasks and their heirs, cgroups and CPUs.
#include <poll.h>

#include <csignal>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

// Sends its name on every route.
HELPER(marker_on_every_route) {
  for (const Route& route : all_routes()) CHECK_EQ(route.send(atoi(argv[1]), 0, route.name), 0);
  return 0;
}

namespace {

Texts names_of(unsigned routes) {
  Texts names;
  for (const Route& route : all_routes()) {
    if (route.is(routes)) names.emplace_back(route.name);
  }
  return names;
}

// Runs the helper in a child that `listener` watches from before its exec.
Texts heard_across_exec(const perf_event_attr& attr) {
  const Listener elsewhere;
  const Gate start;
  harness::Child child([&] {
    start.wait();
    say("before");
    exec_helper("marker_on_every_route", pass_on(elsewhere.fd()));
  });
  Listener listener(attr, Scope::of_task(child.pid()));
  start.open();
  child.join();
  return listener.texts();
}

}  // namespace

ROUTE_TEST(a_task_listener_hears_only_its_task, kToEveryone) {
  Listener listener;
  harness::in_child([&] { route.say(listener, "child"); });
  in_thread([&] { route.say(listener, "thread"); });
  route.say(listener, "self");
  CHECK_EQ(listener.texts(), Texts{"self"});
}

ROUTE_TEST(a_task_listener_follows_its_task_unless_bound, kToEveryone) {
  Listener anywhere(marker_attr(kPlain | PERF_SAMPLE_CPU));
  Listener bound(marker_attr(), Scope::of_task(0, nth_cpu(1)));
  for (const size_t index : {0, 1}) {
    const int cpu = pin_to(nth_cpu(index));
    route.say(anywhere, std::to_string(index));
    CHECK_EQ(anywhere.one().cpu, cpu);
  }
  CHECK_EQ(bound.texts(), Texts{"1"});
}

ROUTE_TEST(heirs_are_covered, kEveryRoute) {
  Listener listener(inherited_attr(kPlain | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN),
                    Scope::of_task(0, pin_to()));
  const auto name_self = [&] { route.say(listener, strf("%d/%d", getpid(), gettid())); };
  in_thread(name_self);
  harness::in_child([&] {
    name_self();
    in_thread(name_self);
    harness::in_child(name_self);
  });
  const std::vector<Heard> markers = listener.take();
  CHECK_EQ(markers.size(), 4);
  for (const Heard& marker : markers) {
    CHECK_EQ(marker.text(), strf("%u/%u", marker.pid, marker.tid));
    CHECK_EQ(marker.id, listener.id());
    CHECK(marker.has_state());
  }
  CHECK_EQ(listener.count().value, 4);
}

TEST(inherit_thread_leaves_children_out) {
  perf_event_attr attr = inherited_attr();
  attr.inherit_thread = 1;
  Listener listener(attr, Scope::of_task(0, pin_to()));
  in_thread([] { say("thread"); });
  harness::in_child([] { say("child"); });
  CHECK_EQ(listener.texts(), Texts{"thread"});
}

TEST(an_heir_is_covered_after_exec) {
  Listener listener(inherited_attr(kPlain | PERF_SAMPLE_CALLCHAIN), Scope::of_task(0, pin_to()));
  harness::in_child([&] { exec_helper("marker_on_every_route", pass_on(listener.fd())); });
  const std::vector<Heard> markers = listener.take();
  CHECK_EQ(texts_of(markers), names_of(kEveryRoute));
  for (const Heard& marker : markers) CHECK(marker.has_state());
}

TEST(exec_can_enable_or_remove_a_listener) {
  perf_event_attr attr = marker_attr();
  attr.disabled = attr.enable_on_exec = 1;
  CHECK_EQ(heard_across_exec(attr), names_of(kToEveryone));
  attr = marker_attr();
  attr.remove_on_exec = 1;
  CHECK_EQ(heard_across_exec(attr), Texts{"before"});
}

HELPER(marker_finds_listener_detached) {
  const int fd = atoi(argv[1]);
  for (const Route& route : all_routes()) {
    CHECK_EQ(route.send(fd, 0, "too late"), route.is(kToEveryone) ? 0 : -ENODEV);
  }
  return 0;
}

TEST(a_listener_that_exec_removed_is_detached) {
  require_markers();
  harness::in_child([] {
    perf_event_attr attr = marker_attr();
    attr.remove_on_exec = 1;
    const Event listener(attr);
    exec_helper("marker_finds_listener_detached", pass_on(listener.fd()));
  });
}

TEST(a_setuid_exec_ends_the_listener) {
  require_markers();
  set_sysctl("kernel.perf_event_paranoid", 2);
  const std::string program = setuid_copy();
  become_unprivileged();
  harness::in_child([&] {
    const Event listener(marker_attr());
    exec_helper_of(program, "marker_finds_listener_detached", pass_on(listener.fd()));
  });
}

ROUTE_TEST(a_marker_just_before_exit_arrives, kEveryRoute) {
  Listener listener(inherited_attr(), Scope::of_task(0, pin_to()));
  harness::in_child([&] { _exit(route.send(listener.fd(), 0, "exit")); });
  harness::Child([&] {
    route.say(listener, "killed");
    raise(SIGKILL);
  }).wait();
  CHECK_EQ(listener.texts(), (Texts{"exit", "killed"}));
  CHECK_EQ(listener.count().value, 2);
}

TEST(the_ring_outlives_the_watched_task) {
  const Gate start;
  harness::Child watched([&] {
    start.wait();
    say("last words");
  });
  Listener listener(marker_attr(), Scope::of_task(watched.pid()));
  start.open();
  watched.join();
  CHECK(poll_now(listener.fd()) & POLLHUP);
  CHECK_EQ(listener.texts(), Texts{"last words"});
}

ROUTE_TEST(a_cpu_listener_hears_everybody_on_its_cpu, kToEveryone) {
  require_root();
  Listener listener(marker_attr(), Scope::of_cpu(pin_to(nth_cpu(0))));
  route.say(listener, "here");
  harness::in_child([&] {
    become_unprivileged();
    route.say(listener, "another user");
  });
  pin_to(nth_cpu(1));
  route.say(listener, "elsewhere");
  CHECK_EQ(listener.texts(), (Texts{"here", "another user"}));
}

ROUTE_TEST(a_cgroup_listener_hears_the_cgroup_and_those_below, kToEveryone) {
  const Cgroup cgroup;
  const Cgroup below(&cgroup);
  const Cgroup beside;
  Listener listener(marker_attr(), Scope::of_cgroup(cgroup.fd(), pin_to()));
  route.say(listener, "outside");
  cgroup.enter();
  route.say(listener, "inside");
  harness::in_child([&] { route.say(listener, "child"); });
  below.enter();
  route.say(listener, "below");
  beside.enter();
  route.say(listener, "beside");
  CHECK_EQ(listener.texts(), (Texts{"inside", "child", "below"}));
}

ROUTE_TEST(every_scope_hears_a_marker_once, kEveryRoute) {
  const int cpu = pin_to();
  const Cgroup cgroup;
  cgroup.enter();
  Listener listeners[] = {Listener(), Listener(marker_attr(), Scope::of_cpu(cpu)),
                          Listener(marker_attr(), Scope::of_cgroup(cgroup.fd(), cpu))};
  for (const Listener& target : listeners) {
    route.say(target, "once");
    for (Listener& listener : listeners) {
      CHECK_EQ(listener.take().size(), route.is(kToEveryone) || &listener == &target ? 1 : 0);
    }
  }
}
