// SPDX-License-Identifier: GPL-2.0
// Bad arguments and bad targets.
#include <fcntl.h>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

// prctl and the system call, with their arguments as they are.
std::vector<int> by_number(unsigned long size, const void* data, unsigned long target) {
  std::vector<int> errors{prctl(PR_TRACE_UEVENT, 1UL, size, data, target) ? errno : 0};
#ifdef __LP64__
  errors.push_back(syscall(__NR_perf_marker, 1UL, size, data, target) ? errno : 0);
#endif
  return errors;
}

void check_error(int expected, unsigned long size, const void* data, unsigned long target) {
  for (const int error : by_number(size, data, target)) CHECK_EQ(error, expected);
}

}  // namespace

ROUTE_TEST(with_nobody_listening_only_the_size_matters, kToEveryone) {
  require_markers();
  CHECK_EQ(route.send(-1, 0, "unheard"), 0);
  CHECK_EQ(route.send(-1, 0, pattern(PERF_MARKER_MAX_SIZE)), 0);
  CHECK_EQ(route.send(-1, 0, pattern(PERF_MARKER_MAX_SIZE + 1)), -EMSGSIZE);
}

TEST(unknown_target_bits_are_invalid_whoever_listens) {
  require_markers();
  for (const unsigned long target : {1UL, 3UL, 1UL << 30}) check_error(EINVAL, 1, "x", target);
  Listener listener;
  check_error(EINVAL, 1, "x", listener.fd());
  for (unsigned bit = 32; bit < 8 * sizeof(long); ++bit) {
    check_error(EINVAL, 1, "x", 1UL << bit);
    check_error(EINVAL, 1, "x", 1UL << bit | to_fd(listener.fd()));
  }
  CHECK_EQ(listener.count().value, 0);
}

// As RISC-V, MIPS and LoongArch pass PERF_MARKER_TO_FD | fd.
TEST(a_sign_extended_target_names_its_descriptor) {
  Listener listener;
  const unsigned long target = static_cast<long>(static_cast<int32_t>(to_fd(listener.fd())));
  CHECK_EQ(send_prctl(0, "extended", target), 0);
  CHECK_EQ(listener.texts(), Texts{"extended"});
}

TEST(a_size_is_not_cut_to_fewer_bits) {
  Listener listener;
  for (const unsigned long target : {kToAll, to_fd(listener.fd())}) {
    check_error(EMSGSIZE, ULONG_MAX, "x", target);
    for (unsigned bit = 15; bit < 8 * sizeof(long); ++bit) {
      check_error(EMSGSIZE, 1UL << bit | 1, "x", target);
    }
  }
  const perf_event_marker marker{1, UINT32_MAX, 0, reinterpret_cast<uintptr_t>("x")};
  CHECK_EQ(listener.try_control(PERF_EVENT_IOC_MARKER, reinterpret_cast<uintptr_t>(&marker)),
           -EMSGSIZE);
  CHECK_EQ(listener.count().value, 0);
}

TEST(the_ioctl_checks_its_struct) {
  Listener listener;
  for (int bit = 0; bit < 32; ++bit) {
    const perf_event_marker marker{1, 1, 1U << bit, reinterpret_cast<uintptr_t>("x")};
    CHECK_EQ(listener.try_control(PERF_EVENT_IOC_MARKER, reinterpret_cast<uintptr_t>(&marker)),
             -EINVAL);
  }
  CHECK_EQ(listener.try_control(PERF_EVENT_IOC_MARKER, 0), -EFAULT);
  const perf_event_marker in_kernel{1, 8, 0, 0xffffffff81000000};
  CHECK_EQ(listener.try_control(PERF_EVENT_IOC_MARKER, reinterpret_cast<uintptr_t>(&in_kernel)),
           -EFAULT);
  CHECK_EQ(listener.count().value, 0);
}

ROUTE_TEST(another_perf_event_is_invalid, kToDescriptor) {
  const Event other(software_attr());
  CHECK_EQ(route.send(other.fd(), 0, "x"), -EINVAL);
  // With a ring, poll() reports nothing at all, and io_uring must not wait for it to.
  const Ring ring(other.fd(), 1);
  alarm(20);
  CHECK_EQ(route.send(other.fd(), 0, "x"), -EINVAL);
}

TEST(only_a_listener_takes_the_marker_ioctls) {
  require_markers();
  const Event other(software_attr());
  for (const unsigned long request : {PERF_EVENT_IOC_SET_MARKER_TYPE, PERF_EVENT_IOC_ENABLE_UEVENT,
                                      PERF_EVENT_IOC_DISABLE_UEVENT}) {
    CHECK_EQ(other.try_control(request, 0), -EINVAL);
  }
}

ROUTE_TEST(a_closed_descriptor_is_bad, kToDescriptor) {
  CHECK_EQ(route.send(999, 0, "x"), -EBADF);
  CHECK_EQ(route.send(INT32_MAX, 0, "x"), -EBADF);
}

// On the other routes, such a file's own driver answers.
ROUTE_TEST(a_file_that_is_not_perfs_is_bad, kPrctl | kSyscall) {
  for (const int flags : {O_RDWR, O_PATH}) {
    CHECK_EQ(route.send(open_file("/dev/null", flags).get(), 0, "x"), -EBADF);
  }
}

ROUTE_TEST(descriptor_0_is_a_target_like_any_other, kToDescriptor) {
  Listener target;
  Listener other;
  CHECK_EQ(dup2(target.fd(), 0), 0);
  CHECK_EQ(route.send(0, 0, "only one"), 0);
  CHECK_EQ(target.texts(), Texts{"only one"});
  CHECK_EQ(other.texts(), Texts{});
}

ROUTE_TEST(a_listener_without_a_ring_only_counts, kEveryRoute) {
  for (const uint64_t layout : {uint64_t{PERF_SAMPLE_RAW}, uint64_t{PERF_SAMPLE_MARKER}}) {
    Listener listener(marker_attr(layout));
    listener.unmap();
    route.say(listener, "nowhere");
    CHECK_EQ(listener.count().value, 1);
    CHECK_EQ(listener.count().lost, 0);
  }
}

ROUTE_TEST(a_listener_whose_task_has_exited_is_gone, kToDescriptor) {
  const Gate end;
  harness::Child watched([&] { end.wait(); });
  Listener listener(marker_attr(), Scope::of_task(watched.pid()));
  route.say(listener, "alive");
  end.open();
  watched.join();
  CHECK_EQ(route.send(listener.fd(), 0, "dead"), -ESRCH);
  CHECK_EQ(listener.texts(), Texts{"alive"});
  CHECK_EQ(listener.count().value, 1);
}

// One test for all routes, because hotplug is slow.
TEST(a_listener_on_an_offline_cpu_has_no_device) {
  const int cpu = nth_cpu(1);
  pin_to(nth_cpu(0));
  const Cgroup cgroup;
  Listener of_cpu(marker_attr(), Scope::of_cpu(cpu));
  Listener of_cgroup(marker_attr(), Scope::of_cgroup(cgroup.fd(), cpu));
  Listener of_task(marker_attr(), Scope::of_task(0, cpu));
  const auto check_all = [](Listener& listener, int result) {
    for (const Route& route : all_routes()) {
      if (!route.is(kToDescriptor)) continue;
      CHECK_EQ(route.send(listener.fd(), 0, route.name), result);
      CHECK_EQ(listener.texts(), result ? Texts{} : Texts{route.name});
    }
  };
  for (Listener* listener : {&of_cpu, &of_cgroup, &of_task}) check_all(*listener, 0);
  set_cpu_online(cpu, false);
  for (Listener* listener : {&of_cpu, &of_cgroup, &of_task}) check_all(*listener, -ENODEV);
  set_cpu_online(cpu, true);
  // perf detaches a CPU's own events for good.
  check_all(of_cpu, -ENODEV);
  check_all(of_cgroup, -ENODEV);
  check_all(of_task, 0);
}
