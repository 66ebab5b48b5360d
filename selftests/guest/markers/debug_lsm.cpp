// SPDX-License-Identifier: GPL-2.0
// Security modules are asked about definitions, and about every marker that is sent to a
// descriptor.
#include "guest/persistent/fixture.hpp"

using namespace support;

namespace {

Event calls_of(const char* function) {
  require_root();
  const auto kprobe = pmu_type("kprobe");
  harness::require(kprobe.has_value(), "this test needs CONFIG_KPROBE_EVENTS and CONFIG_SECURITY");
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = kprobe.value_or(0);
  attr.kprobe_func = reinterpret_cast<uintptr_t>(function);
  return Event(attr);
}

}  // namespace

TEST(a_definition_asks_whether_the_kernel_may_be_profiled) {
  const persistent::Name name;
  const Event calls = calls_of("perf_allow_kernel");
  CHECK_EQ(persistent::command(name.str() + "=marker"), 0);
  CHECK_EQ(calls.count().value, possible_cpus().size());
}

ROUTE_TEST(the_write_hook_runs_for_each_marker, kToDescriptor) {
  const Listener listener;
  const Event calls = calls_of("security_perf_event_write");
  route.say(listener, "checked");
  // A write's route first sets the type, and that ioctl is checked too.
  CHECK_EQ(calls.count().value, route.is(kWrites) ? 2 : 1);
}
