// SPDX-License-Identifier: GPL-2.0
// What observers, delegated group members and unprivileged users may and may not do.
#include <linux/bpf.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "guest/persistent/fixture.hpp"

using namespace persistent;

namespace {

using Requests = std::initializer_list<unsigned long>;

constexpr uint64_t kPerfmon = 1ULL << CAP_PERFMON;

const Requests kForConsumers = {PERF_EVENT_IOC_PAUSE_OUTPUT, PERF_EVENT_IOC_SET_MARKER_TYPE,
                                PERF_EVENT_IOC_MARKER};
const Requests kNeedPerfmon = {PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE,
                               PERF_EVENT_IOC_SET_FILTER, PERF_EVENT_IOC_ENABLE_UEVENT,
                               PERF_EVENT_IOC_DISABLE_UEVENT};
const Requests kForNobody = {
    PERF_EVENT_IOC_REFRESH,           PERF_EVENT_IOC_RESET,   PERF_EVENT_IOC_PERIOD,
    PERF_EVENT_IOC_SET_OUTPUT,        PERF_EVENT_IOC_SET_BPF, PERF_EVENT_IOC_QUERY_BPF,
    PERF_EVENT_IOC_MODIFY_ATTRIBUTES, PERF_EVENT_IOC_PERSIST, _IO('$', 0x7f)};

void check_denied(const Event& event, Requests requests) {
  for (const unsigned long request : requests) {
    if (const int result = event.try_control(request); result != -EPERM) {
      FAIL(strf("ioctl %#lx gave %d, not -EPERM", request, result));
    }
  }
}

int store_in_bpf_array(int fd) {
  bpf_attr create{};
  create.map_type = BPF_MAP_TYPE_PERF_EVENT_ARRAY;
  create.key_size = create.value_size = 4;
  create.max_entries = 1;
  const Fd map(static_cast<int>(syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof create)));
  harness::require(static_cast<bool>(map), "this test needs CONFIG_BPF_SYSCALL");
  const int key = 0;
  bpf_attr update{};
  update.map_fd = map.get();
  update.key = reinterpret_cast<uintptr_t>(&key);
  update.value = reinterpret_cast<uintptr_t>(&fd);
  return result_of(syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof update));
}

}  // namespace

TEST(an_observer_has_no_ioctl_but_id_even_as_root) {
  const int cpu = pin_to();
  const Name name = define();
  Tap observer(name, cpu);
  for (const Requests& requests : {kForConsumers, kNeedPerfmon, kForNobody}) {
    check_denied(observer, requests);
  }
  CHECK_EQ(observer.id(), name.ring(cpu).events[0].id);
  say("undisturbed");
  CHECK_EQ(observer.texts(), Texts{"undisturbed"});
}

TEST(an_observer_cannot_send) {
  Tap observer(define(), pin_to());
  for (const Route& route : all_routes()) {
    if (route.is(kToDescriptor & ~kWrites)) CHECK_EQ(route.send(observer.fd(), 0, "x"), -EPERM);
  }
  CHECK_EQ(send_write(observer.fd(), "x"), -EBADF);
  CHECK_EQ(observer.count().value, 0);
}

TEST(an_observer_cannot_move_the_tail) {
  const int cpu = pin_to();
  const Name name = define();
  say("stays");
  Tap observer(name, cpu);
  perf_event_mmap_page* const page = observer.ring().control();
  CHECK_EQ(error_of([&] { Ring(observer.fd(), 16, true); }), EACCES);
  CHECK_EQ(result_of(mprotect(page, 17 * page_size(), PROT_READ | PROT_WRITE)), -EACCES);
  const uint64_t head = observer.ring().head();
  const Fd memory = open_file("/proc/self/mem", O_RDWR);
  CHECK_LT(pwrite(memory.get(), &head, 8, reinterpret_cast<off_t>(&page->data_tail)), 0);
  CHECK_EQ(result_of(read(open_file("/dev/zero", O_RDONLY).get(), &page->data_tail, 8)), -EFAULT);
  CHECK_EQ(Tap(name, cpu, kConsumer).take(), Texts{"stays"});
}

TEST(a_consumer_cannot_forge_records) {
  const int cpu = pin_to();
  const Name name = define();
  say("genuine");
  Tap consumer(name, cpu, kConsumer);
  char* const control = reinterpret_cast<char*>(consumer.ring().control());
  const Fd zero = open_file("/dev/zero", O_RDONLY);
  CHECK_EQ(consumer.texts(), Texts{"genuine"});
  CHECK_EQ(result_of(read(zero.get(), &consumer.ring().control()->data_tail, 8)), 0);
  CHECK_EQ(result_of(read(zero.get(), control + page_size(), 8)), -EFAULT);
  CHECK_EQ(consumer.texts(), Texts{"genuine"});
}

TEST(a_consumer_has_no_other_ioctls_even_as_root) {
  check_denied(Tap(define(), nth_cpu(0), kConsumer), kForNobody);
}

TEST(neither_is_a_leader_an_output_or_a_bpf_target) {
  const int cpu = nth_cpu(0);
  const Name name = define();
  const perf_event_attr attr = name.ring(cpu).events[0].attr;
  const Event other(attr, Scope::of_cpu(cpu));
  const Listener ordinary(attr, Scope::of_cpu(cpu));
  for (const int role : {kObserver, kConsumer}) {
    const Tap tap(name, cpu, role);
    CHECK_EQ(open_error(attr, {-1, cpu, tap.fd()}), EBADF);
    CHECK_EQ(open_error(attr, {-1, cpu, tap.fd(), PERF_FLAG_FD_OUTPUT | PERF_FLAG_FD_NO_GROUP}),
             EBADF);
    CHECK_EQ(other.try_control(PERF_EVENT_IOC_SET_OUTPUT, tap.fd()), -EBADF);
    CHECK_EQ(store_in_bpf_array(tap.fd()), -EBADF);
  }
  CHECK_EQ(open_error(attr, {-1, cpu, ordinary.fd()}), 0);
  CHECK_EQ(other.try_control(PERF_EVENT_IOC_SET_OUTPUT, ordinary.fd()), 0);
  CHECK_EQ(store_in_bpf_array(ordinary.fd()), 0);
}

TEST(a_user_outside_the_group_opens_nothing) {
  const int cpu = nth_cpu(0);
  const Name delegated = define();
  const Name kept = define();
  delegated.delegate(0660);
  in_child([&] {
    become_unprivileged(kNobody - 1);
    for (const int role : {kObserver, kConsumer}) CHECK_EQ(delegated.refusal(cpu, role), EACCES);
  });
  become_unprivileged();
  for (const int role : {kObserver, kConsumer}) CHECK_EQ(kept.refusal(cpu, role), EACCES);
  CHECK_EQ(error_of([&] { read_file(kept.path("events")); }), EACCES);
  CHECK_EQ(error_of([&] { command("-" + delegated.str()); }), EACCES);
}

TEST(a_group_with_read_access_observes) {
  const int cpu = pin_to();
  const Name name = define("marker+" + kTracepoint);
  name.delegate(0640);
  set_sysctl("kernel.perf_event_paranoid", 2);
  fire(4);
  become_unprivileged();
  Tap observer(name, cpu);
  CHECK_EQ(poll_now(observer.fd()), POLLIN);
  CHECK_EQ(observer.texts(), Texts{"fired 4"});
  CHECK_EQ(observer.count().value, 0);
  CHECK_EQ(name.refusal(cpu, kConsumer), EACCES);
  CHECK_EQ(result_of(fchmod(observer.fd(), 0666)), -EPERM);
  CHECK_EQ(error_of([&] { open_file(strf("/proc/self/fd/%d", observer.fd()), O_RDWR); }), EACCES);
}

TEST(a_group_with_write_access_consumes_but_does_not_control) {
  const int cpu = pin_to();
  const Name name = define();
  name.delegate(0660);
  set_sysctl("kernel.perf_event_paranoid", 2);
  become_unprivileged();
  Tap consumer(name, cpu, kConsumer);
  check_denied(consumer, kNeedPerfmon);
  check_denied(consumer, kForNobody);
  consumer.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
  say("paused");
  consumer.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
  consumer.control(PERF_EVENT_IOC_SET_MARKER_TYPE, 5);
  CHECK_EQ(send_write(consumer.fd(), "sent"), 0);
  CHECK_EQ(consumer.take(), Texts{"sent"});
  CHECK_EQ(poll_now(consumer.fd()), 0);
}

TEST(cap_perfmon_is_enough_to_control) {
  const int cpu = pin_to();
  const Name name = define(kTracepoint + "+marker");
  name.delegate(0660);
  become_unprivileged(kNobody, kPerfmon);
  Tap consumer(name, cpu, kConsumer);
  consumer.control(PERF_EVENT_IOC_SET_FILTER, reinterpret_cast<uintptr_t>("oom_score_adj == 2"));
  consumer.disable();
  say("disabled");
  consumer.enable();
  consumer.control(PERF_EVENT_IOC_DISABLE_UEVENT, 0);
  say("muted");
  fire(1);
  fire(2);
  consumer.control(PERF_EVENT_IOC_ENABLE_UEVENT, 0);
  say("heard");
  CHECK_EQ(consumer.take(), (Texts{"fired 2", "heard"}));
}

TEST(making_and_removing_need_cap_perfmon) {
  const Name existing = define();
  const Name wanted;
  const Fd list = open_file(tracefs("persistent_events"), O_WRONLY);
  const auto check_refused = [&] {
    CHECK_EQ(send_write(list.get(), wanted.str() + "=marker"), -EPERM);
    CHECK_EQ(send_write(list.get(), "-" + existing.str()), -EPERM);
  };
  const Listener listener(marker_attr(), Scope::of_cpu(nth_cpu(0)));
  in_child([&] {
    become_unprivileged();
    check_refused();
    CHECK_EQ(wanted.adopt(listener), -EPERM);
    // Every capability, but only in a namespace of its own.
    CHECK_EQ(unshare(CLONE_NEWUSER), 0);
    check_refused();
    CHECK_EQ(wanted.adopt(listener), -EPERM);
  });
  CHECK(existing.exists());
  CHECK(!wanted.exists());
  in_child([&] {
    become_unprivileged(kNobody, kPerfmon);
    CHECK_EQ(wanted.adopt(listener), 0);
    CHECK_EQ(send_write(list.get(), "-" + existing.str()), 0);
  });
  CHECK(!existing.exists());
  CHECK_EQ(wanted.info().uid, kNobody);
}

TEST(whoever_opened_the_list_needs_cap_perfmon_too) {
  const Name wanted;
  // Changing the effective user clears the effective capabilities, and changing back restores them.
  CHECK_EQ(seteuid(kNobody), 0);
  CHECK_EQ(syscall(SYS_setfsuid, 0), kNobody);
  const Fd list = open_file(tracefs("persistent_events"), O_WRONLY);
  CHECK_EQ(seteuid(0), 0);
  CHECK_EQ(send_write(list.get(), wanted.str() + "=marker"), -EPERM);
  CHECK_EQ(command(wanted.str() + "=marker"), 0);
}

TEST(any_user_fills_the_ring_unless_the_admit_list_says_otherwise) {
  const int cpu = pin_to();
  const Name name = define(kTracepoint + "+marker");
  const auto stranger_says = [](const char* text) {
    in_child([&] {
      become_unprivileged();
      say(text);
    });
  };
  stranger_says("admitted");
  {
    const Tap consumer(name, cpu, kConsumer);
    consumer.control(PERF_EVENT_IOC_DISABLE_UEVENT, -1UL);
    consumer.control(PERF_EVENT_IOC_ENABLE_UEVENT, 0);
  }
  stranger_says("muted");
  say("listed");
  CHECK_EQ(Tap(name, cpu).texts(), (Texts{"admitted", "listed"}));
}
