// SPDX-License-Identifier: GPL-2.0
// Opening a listener, and which markers it takes.
#include <cstddef>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

// These are promises to programs that are already built.
static_assert(PERF_COUNT_SW_USERSPACE_EVENT == 12 && PERF_SAMPLE_MARKER == 0x20000000);
static_assert(PERF_MARKER_MAX_SIZE == 16384 && PERF_MARKER_TO_FD == 0x80000000);
static_assert(PR_TRACE_UEVENT == 0x55455654);
static_assert(PERF_EVENT_IOC_MARKER == 0x40182440 && PERF_EVENT_IOC_ENTRY == 0x40182440);
static_assert(PERF_EVENT_IOC_SET_MARKER_TYPE == 0x2441 && PERF_EVENT_IOC_PERSIST == 0x40482444);
static_assert(PERF_EVENT_IOC_ENABLE_UEVENT == 0x2442 && PERF_EVENT_IOC_DISABLE_UEVENT == 0x2443);
static_assert(offsetof(perf_event_marker, size) == 8 && offsetof(perf_event_marker, data) == 16);
#ifdef __LP64__
static_assert(__NR_perf_marker == 511);
#endif

namespace {

perf_event_attr as_software(perf_event_attr attr) {
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_USERSPACE_EVENT;
  return attr;
}

perf_event_attr filtered(uint64_t type, uint64_t mask) {
  perf_event_attr attr = marker_attr();
  attr.config1 = type;
  attr.config2 = mask;
  return attr;
}

using Types = std::vector<uint64_t>;

Types taken(const Route& route, const perf_event_attr& attr, const Types& sent) {
  Listener listener(attr);
  for (const uint64_t type : sent) CHECK_EQ(route.send(listener.fd(), type, "x"), 0);
  Types types;
  for (const Heard& marker : listener.take()) types.push_back(marker.type);
  CHECK_EQ(listener.count().value, types.size());
  return types;
}

}  // namespace

ROUTE_TEST(both_ways_to_open_are_equal, kEveryRoute) {
  for (const perf_event_attr& attr : {marker_attr(), as_software(marker_attr())}) {
    Listener listener(attr);
    route.say(listener, "hello");
    CHECK_EQ(listener.one().text(), "hello");
    CHECK_EQ(listener.count().value, 1);
  }
}

TEST(the_software_event_is_inherited_and_filters) {
  perf_event_attr attr = as_software(filtered(5, 0));
  attr.inherit = 1;
  Listener listener(attr, Scope::of_task(0, pin_to()));
  harness::in_child([] {
    CHECK_EQ(send_prctl(4, "four"), 0);
    CHECK_EQ(send_prctl(5, "five"), 0);
  });
  CHECK_EQ(listener.one().text(), "five");
}

TEST(other_configs_are_unknown) {
  perf_event_attr attr = marker_attr();
  attr.config = 1;
  CHECK_EQ(open_error(attr), ENOENT);
  CHECK_EQ(open_error(software_attr(PERF_COUNT_SW_USERSPACE_EVENT + 1)), ENOENT);
}

TEST(sysfs_names_the_filter) {
  require_markers();
  CHECK_EQ(read_file("/sys/bus/event_source/devices/marker/format/type"), "config1:0-63\n");
  CHECK_EQ(read_file("/sys/bus/event_source/devices/marker/format/mask"), "config2:0-63\n");
}

ROUTE_TEST(filters_by_type_and_mask, kEveryRoute) {
  const Types sent{0, 1, 0x10, 0x11, 0x110, 0xffffffff};
  CHECK_EQ(taken(route, filtered(0, 0), sent), sent);
  CHECK_EQ(taken(route, filtered(0x10, 0), sent), Types{0x10});
  CHECK_EQ(taken(route, filtered(0x10, 0xf0), sent), (Types{0x10, 0x11, 0x110}));
  CHECK_EQ(taken(route, filtered(0, UINT64_MAX), sent), Types{0});
  CHECK_EQ(taken(route, filtered(0, 1), sent), (Types{0, 0x10, 0x110}));
}

TEST(the_filter_has_64_bits) {
  constexpr uint64_t kHigh = 1ULL << 63;
  for (const Route& route : all_routes()) {
    if (sizeof(long) == 4 && !route.is(kIoctl | kUringCmd)) continue;
    const Types sent{1, kHigh, kHigh | 1};
    CHECK_EQ(taken(route, filtered(1, 0), sent), Types{1});
    CHECK_EQ(taken(route, filtered(kHigh, kHigh), sent), (Types{kHigh, kHigh | 1}));
  }
}

TEST(type_bits_outside_the_mask_are_invalid) {
  for (const perf_event_attr& attr : {filtered(3, 1), filtered(1ULL << 40, 0xffffffff)}) {
    CHECK_EQ(open_error(attr), EINVAL);
    CHECK_EQ(open_error(as_software(attr)), EINVAL);
  }
}

ROUTE_TEST(a_counting_listener_counts_and_records_nothing, kEveryRoute) {
  perf_event_attr attr = marker_attr();
  attr.sample_period = 0;
  Listener listener(attr);
  for (int i = 0; i < 3; ++i) route.say(listener, "counted");
  CHECK_EQ(listener.count().value, 3);
  CHECK_EQ(listener.ring().head(), 0);
  listener.control(PERF_EVENT_IOC_RESET);
  CHECK_EQ(listener.count().value, 0);
}

ROUTE_TEST(no_period_or_frequency_thins_markers, kEveryRoute) {
  // So low that the core would throttle any other event within a tick.
  set_sysctl("kernel.perf_event_max_sample_rate", 100);
  constexpr int kSent = 200;
  for (const bool frequency : {false, true}) {
    for (const uint64_t extra : {0, +PERF_SAMPLE_ADDR}) {  // the tuned path, then the general
      perf_event_attr attr = marker_attr(kPlain | PERF_SAMPLE_PERIOD | extra);
      attr.freq = frequency;
      attr.sample_period = 50;
      Listener listener(attr);
      for (int i = 0; i < kSent; ++i) {
        route.say(listener, "every one");
        uint64_t period = 70;
        if (i == 9) listener.control(PERF_EVENT_IOC_PERIOD, reinterpret_cast<uintptr_t>(&period));
      }
      const uint64_t written = listener.ring().head();
      const std::vector<Heard> markers = listener.take();
      CHECK_EQ(markers.size(), kSent);
      CHECK_EQ(written, kSent * markers[0].bytes->size());  // so no PERF_RECORD_THROTTLE
      for (const Heard& marker : markers) CHECK_EQ(marker.period, 1);
    }
  }
}

ROUTE_TEST(a_disabled_listener_hears_nothing, kEveryRoute) {
  perf_event_attr attr = marker_attr();
  attr.disabled = 1;
  Listener listener(attr);
  route.say(listener, "before");
  listener.enable();
  route.say(listener, "during");
  listener.disable();
  route.say(listener, "after");
  CHECK_EQ(listener.texts(), Texts{"during"});
  CHECK_EQ(listener.count().value, 1);
}

ROUTE_TEST(a_member_hears_while_its_group_is_scheduled, kEveryRoute) {
  perf_event_attr leader_attr = software_attr(PERF_COUNT_SW_TASK_CLOCK);
  leader_attr.disabled = 1;
  const Event leader(leader_attr);
  Listener member(marker_attr(), {.group = leader.fd()});
  route.say(member, "before");
  leader.enable();
  route.say(member, "during");
  leader.disable();
  route.say(member, "after");
  CHECK_EQ(member.texts(), Texts{"during"});
}

ROUTE_TEST(a_leader_samples_its_group, kEveryRoute) {
  perf_event_attr attr = marker_attr(kPlain | PERF_SAMPLE_READ);
  attr.read_format = PERF_FORMAT_GROUP;
  attr.disabled = 1;
  Listener leader(attr);
  const Event clock(software_attr(PERF_COUNT_SW_TASK_CLOCK), {.group = leader.fd()});
  leader.enable();
  route.say(leader, "one");
  route.say(leader, "two");
  const std::vector<Heard> markers = leader.take();
  CHECK_EQ(texts_of(markers), (Texts{"one", "two"}));
  CHECK_EQ(markers[1].read[0], 2);  // events
  CHECK_EQ(markers[1].read[1], 2);  // markers
  CHECK_LT(markers[0].read[2], markers[1].read[2]);
}

ROUTE_TEST(markers_are_user_mode_events, kEveryRoute) {
  require_root();
  for (const bool exclude_kernel : {false, true}) {
    perf_event_attr attr = marker_attr();
    attr.exclude_kernel = exclude_kernel;
    Listener listener(attr);
    route.say(listener, "user");
    CHECK_EQ(listener.one().misc & PERF_RECORD_MISC_CPUMODE_MASK, +PERF_RECORD_MISC_USER);
  }
  perf_event_attr attr = marker_attr();
  attr.exclude_kernel = 0;
  attr.exclude_user = 1;
  CHECK_EQ(taken(route, attr, {0, 1}), Types{});
}

ROUTE_TEST(neither_side_needs_privilege, kEveryRoute) {
  set_sysctl("kernel.perf_event_paranoid", 2);
  become_unprivileged();
  Listener listener;
  route.say(listener, "nobody");
  CHECK_EQ(listener.one().text(), "nobody");
}

TEST(perfs_permission_rules_apply) {
  const perf_event_attr attr = marker_attr();
  const int cpu = pin_to();
  const pid_t roots = getpid();
  const Cgroup cgroup;
  set_sysctl("kernel.perf_event_paranoid", 2);
  harness::in_child([&] {
    become_unprivileged();
    for (perf_event_attr each : {attr, as_software(attr)}) {
      CHECK_EQ(open_error(each), 0);
      CHECK_EQ(open_error(each, Scope::of_task(roots)), EACCES);
      CHECK_EQ(open_error(each, Scope::of_cpu(cpu)), EACCES);
      CHECK_EQ(open_error(each, Scope::of_cgroup(cgroup.fd(), cpu)), EACCES);
      each.exclude_kernel = 0;
      CHECK_EQ(open_error(each), EACCES);
    }
  });
  set_sysctl("kernel.perf_event_paranoid", 0);
  become_unprivileged();
  CHECK_EQ(open_error(attr, Scope::of_cpu(cpu)), 0);
}

TEST(the_marker_field_is_only_for_listeners_without_raw) {
  CHECK_EQ(open_error(marker_attr(PERF_SAMPLE_MARKER)), 0);
  CHECK_EQ(open_error(as_software(marker_attr(PERF_SAMPLE_MARKER))), 0);
  CHECK_EQ(open_error(marker_attr(PERF_SAMPLE_MARKER | PERF_SAMPLE_RAW)), EINVAL);
  CHECK_EQ(open_error(as_software(marker_attr(PERF_SAMPLE_MARKER | PERF_SAMPLE_RAW))), EINVAL);
  for (const uint64_t config : {PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_DUMMY}) {
    perf_event_attr other = software_attr(config);
    other.sample_type = PERF_SAMPLE_MARKER;
    CHECK_EQ(open_error(other), EINVAL);
  }
}

TEST(the_sample_bits_around_the_marker_field_stay_invalid) {
  for (const int bit : {25, 26, 27, 28, 30, 31, 32, 63}) {
    CHECK_EQ(open_error(marker_attr(1ULL << bit)), EINVAL);
  }
}

TEST(the_first_attr_layout_with_config2_is_enough) {
  perf_event_attr attr = filtered(8, 8);
  attr.size = PERF_ATTR_SIZE_VER1;
  CHECK_EQ(taken(all_routes()[0], attr, {1, 9}), Types{9});
}
