// SPDX-License-Identifier: GPL-2.0
// The admit list: who is heard.
#include <linux/capability.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <list>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

constexpr pid_t kEverybody = -1;
constexpr pid_t kCaller = 0;

int admit(const Event& listener, pid_t pid) {
  return listener.try_control(PERF_EVENT_IOC_ENABLE_UEVENT, pid);
}

int mute(const Event& listener, pid_t pid) {
  return listener.try_control(PERF_EVENT_IOC_DISABLE_UEVENT, pid);
}

Listener family_listener() {
  return Listener(inherited_attr(), Scope::of_task(0, pin_to()));
}

// A child that sends its name whenever it is asked to.
class Speaker {
 public:
  explicit Speaker(const char* name)
      : child_([&] {
          for (;;) {
            asked_.wait();
            say(name);
            done_.open();
          }
        }) {}
  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  void speak() const {
    asked_.open();
    done_.wait();
  }

 private:
  Gate asked_;
  Gate done_;
  harness::Child child_;
};

}  // namespace

ROUTE_TEST(muting_takes_the_threads_but_not_the_children, kToEveryone) {
  Listener listener = family_listener();
  CHECK_EQ(mute(listener, kCaller), 0);
  route.say(listener, "self");
  in_thread([&] { route.say(listener, "thread"); });
  harness::in_child([&] { route.say(listener, "child"); });
  CHECK_EQ(admit(listener, getpid()), 0);
  route.say(listener, "admitted");
  CHECK_EQ(listener.texts(), (Texts{"child", "admitted"}));
  CHECK_EQ(listener.count().value, 2);
}

TEST(a_thread_stands_for_its_process) {
  Listener listener = family_listener();
  in_thread([&] { CHECK_EQ(mute(listener, kCaller), 0); });
  say("muted");
  in_thread([&] { CHECK_EQ(admit(listener, gettid()), 0); });
  say("admitted");
  CHECK_EQ(listener.texts(), Texts{"admitted"});
}

TEST(minus_one_sets_the_rule_and_clears_the_list) {
  require_root();
  Listener inherited = family_listener();
  Listener of_cpu(marker_attr(), Scope::of_cpu(pin_to()));
  const Speaker a("a");
  const Speaker b("b");
  for (Listener* listener : {&inherited, &of_cpu}) {
    const auto heard = [&] {
      listener->take();
      a.speak();
      b.speak();
      return listener->texts();
    };
    CHECK_EQ(heard(), (Texts{"a", "b"}));  // whatever the other listener's list says
    CHECK_EQ(mute(*listener, a.pid()), 0);
    CHECK_EQ(heard(), Texts{"b"});
    CHECK_EQ(admit(*listener, kEverybody), 0);
    CHECK_EQ(heard(), (Texts{"a", "b"}));
    CHECK_EQ(mute(*listener, kEverybody), 0);
    CHECK_EQ(heard(), Texts{});
    for (int twice = 0; twice < 2; ++twice) CHECK_EQ(admit(*listener, a.pid()), 0);
    CHECK_EQ(heard(), Texts{"a"});
    CHECK_EQ(admit(*listener, b.pid()), 0);
    CHECK_EQ(mute(*listener, a.pid()), 0);
    CHECK_EQ(heard(), Texts{"b"});
    CHECK_EQ(mute(*listener, kEverybody), 0);
    CHECK_EQ(heard(), Texts{});
  }
}

ROUTE_TEST(the_list_does_not_apply_to_the_descriptor, kToDescriptor) {
  Listener listener;
  CHECK_EQ(mute(listener, kEverybody), 0);
  route.say(listener, "covered");
  in_thread([&] { route.say(listener, "uncovered"); });
  CHECK_EQ(listener.texts(), (Texts{"covered", "uncovered"}));
}

TEST(naming_a_process_needs_ptrace_access_or_perfmon) {
  const Listener listener;
  const pid_t roots = getpid();
  harness::in_child([&] {
    become_unprivileged();
    CHECK_EQ(mute(listener, roots), -EACCES);
    CHECK_EQ(admit(listener, roots), -EACCES);
    const harness::Child own(pause);
    CHECK_EQ(mute(listener, own.pid()), 0);
    CHECK_EQ(mute(listener, kCaller), 0);
    CHECK_EQ(admit(listener, kEverybody), 0);

    CHECK_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
    const harness::Child guarded(pause);
    CHECK_EQ(mute(listener, guarded.pid()), -EACCES);
  });
  harness::in_child([&] {
    become_unprivileged(kNobody, 1ULL << CAP_PERFMON);
    CHECK_EQ(mute(listener, roots), 0);
  });
}

TEST(the_process_must_exist_in_the_callers_namespace) {
  Listener listener = family_listener();
  CHECK_EQ(mute(listener, INT32_MAX), -ESRCH);
  CHECK_EQ(admit(listener, INT32_MAX), -ESRCH);
  CHECK_EQ(mute(listener, -2), -EINVAL);
  CHECK_EQ(admit(listener, INT32_MIN), -EINVAL);

  const pid_t outside = getpid();
  in_pid_namespace([&] {
    CHECK_EQ(mute(listener, outside), -ESRCH);
    say("before");
    CHECK_EQ(mute(listener, 1), 0);
    say("after");
  });
  CHECK_EQ(listener.texts(), Texts{"before"});
}

TEST(an_entry_does_not_pass_to_the_next_owner_of_the_pid) {
  require_root();
  for (const bool heard_by_rule : {true, false}) {
    Listener listener = family_listener();
    pid_t pid;
    {
      const harness::Child first(pause);
      pid = first.pid();
      CHECK_EQ(mute(listener, heard_by_rule ? pid : kEverybody), 0);
      if (!heard_by_rule) CHECK_EQ(admit(listener, pid), 0);
    }
    clone_args same_pid{};
    same_pid.exit_signal = SIGCHLD;
    same_pid.set_tid = reinterpret_cast<uintptr_t>(&pid);
    same_pid.set_tid_size = 1;
    const long second = syscall(SYS_clone3, &same_pid, sizeof same_pid);
    if (second == 0) _exit(send_prctl(0, "next owner"));
    CHECK_EQ(second, pid);
    int status = -1;
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    CHECK_EQ(listener.take().size(), heard_by_rule ? 1 : 0);
  }
}

HELPER(marker_after_exec) {
  return send_prctl(0, "after exec");
}

TEST(an_entry_outlasts_exec_by_any_thread) {
  Listener listener = family_listener();
  CHECK_EQ(mute(listener, kEverybody), 0);
  harness::in_child([&] {
    CHECK_EQ(admit(listener, kCaller), 0);
    in_thread([] { exec_helper("marker_after_exec"); });
  });
  CHECK_EQ(listener.texts(), Texts{"after exec"});
}

TEST(the_list_holds_256_live_processes) {
  Listener listener = family_listener();
  std::list<harness::Child> muted;
  while (muted.size() < 256) CHECK_EQ(mute(listener, muted.emplace_back(pause).pid()), 0);
  CHECK_EQ(mute(listener, kCaller), -ENOSPC);
  CHECK_EQ(mute(listener, muted.front().pid()), 0);  // it is there already
  CHECK_EQ(admit(listener, kCaller), 0);             // the rule needs no entry
  say("still heard");

  muted.pop_front();
  CHECK_EQ(mute(listener, kCaller), 0);
  say("muted");
  CHECK_EQ(listener.texts(), Texts{"still heard"});
}
