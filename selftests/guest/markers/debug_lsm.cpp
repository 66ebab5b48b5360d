// SPDX-License-Identifier: GPL-2.0
// Security modules are asked about every marker that is sent to a descriptor.
#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

ROUTE_TEST(the_write_hook_runs_for_each_marker, kToDescriptor) {
  require_root();
  const auto kprobe = pmu_type("kprobe");
  harness::require(kprobe.has_value(), "this test needs CONFIG_KPROBE_EVENTS and CONFIG_SECURITY");
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = kprobe.value_or(0);
  attr.kprobe_func = reinterpret_cast<uintptr_t>("security_perf_event_write");
  const Listener listener;
  const Event calls(attr);
  route.say(listener, "checked");
  // A write's route first sets the type, and that ioctl is checked too.
  CHECK_EQ(calls.count().value, route.is(kWrites) ? 2 : 1);
}
