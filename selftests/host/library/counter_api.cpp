// SPDX-License-Identifier: GPL-2.0
// What perf_counter.h does without a PMU, and how it plans for hybrid CPUs.
#include <perf_counter.h>

#include <filesystem>

#include "counter/group.hpp"
#include "guest/library/recorded.hpp"
#include "support/system.hpp"

using namespace library;
using namespace perfrecord;

TEST(software_events_use_read_and_say_so) {
  require_perf();
  const Counters<2> group(" page-faults, task-clock\n");
  const auto before = group.read();
  fault(Site::kInside, 500);
  errno = EDOM;
  const auto after = group.read_scaled();
  CHECK_EQ(errno, EDOM);
  CHECK_EQ(after.how, PERF_COUNTER_UNSUPPORTED);
  CHECK_EQ(std::string(after.method()), "read()");
  CHECK_CONTAINS(after.reason(), "software");
  CHECK_LE(before[0] + 500, after[0].count);
  CHECK_LT(after[0].count, before[0] + 1000);
  CHECK_LT(before[1], after[1].count);
  CHECK_EQ(after[0].scaled, after[0].count);
}

TEST(only_a_direct_read_has_the_instructions_name) {
  for (int how = 1; how < 20; ++how) CHECK_EQ(std::string(perf_counter_method(how)), "read()");
  CHECK_EQ(std::string(perf_counter_method(-EBADF)), "none");
}

TEST(counts_the_opener_only_and_only_while_enabled) {
  require_perf();
  Counter counter("page-faults", PERF_COUNTER_OPEN_DISABLED);
  fault(Site::kOutside, 10);
  CHECK_EQ(counter.read()[0], 0);
  counter.enable();
  fault(Site::kInside, 10);
  support::in_thread([] { fault(Site::kOutside, 2000); });
  counter.disable();
  const uint64_t count = counter.read()[0];
  CHECK(count >= 10 && count < 2000);
  support::in_thread([&] { CHECK_EQ(counter.read()[0], count); });
  harness::in_child([&] { CHECK_EQ(counter.read()[0], count); });
}

TEST(attrs_of_an_older_size_are_taken) {
  require_perf();
  char attrs[2][PERF_ATTR_SIZE_VER0];
  for (const int i : {0, 1}) {
    auto attr =
        events::plain_attr(PERF_TYPE_SOFTWARE, i ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_DUMMY);
    attr.size = sizeof attrs[i];
    memcpy(attrs[i], &attr, sizeof attrs[i]);
  }
  const std::vector<char> aligned(attrs[0], attrs[0] + sizeof attrs);
  perf_counter* const counter =
      perf_counter_open_attr(reinterpret_cast<const perf_event_attr*>(aligned.data()), 2, 0);
  CHECK(counter);
  fault(Site::kInside, 10);
  uint64_t values[2];
  CHECK_LT(0, perf_counter_read(counter, values));
  CHECK(values[0] == 0 && values[1] >= 10);
  perf_counter_close(counter);
}

TEST(bad_requests_are_explained) {
  const auto refused = [](const perf_counter* counter, int code, const char* message) {
    CHECK(!counter);
    CHECK_EQ(errno, code);
    CHECK_CONTAINS(perf_counter_error(), message);
  };
  refused(perf_counter_open("task-clock,cyc\033les", 0), EINVAL, "\"cyc\\x1bles\"");
  refused(perf_counter_open(" , ", 0), EINVAL, "no event");
  refused(perf_counter_open(nullptr, 0), EINVAL, "no event");
  refused(perf_counter_open("task-clock", 64), EINVAL, "flags 0x40");
  std::string many;
  for (int i = 0; i <= PERF_COUNTER_MAX; ++i) many += "task-clock,";
  refused(perf_counter_open(many.c_str(), 0), E2BIG, "at most 16");
  const perf_event_attr unsized{};
  refused(perf_counter_open_attr(&unsized, 1, 0), EINVAL, "attr.size");
  refused(perf_counter_open_attr(&unsized, 0, 0), EINVAL, "1 to 16");
}

TEST(an_event_suits_a_pmu_that_needs_exclude_guest_and_one_that_refuses_it) {
  const perf_event_attr attr = events::parse("cycles", 1).at(0).attr;
  for (const bool needed : {false, true}) {
    const auto pmu = [&](const perf_event_attr& offered) {
      if (offered.exclude_guest != needed) throw core::Error(needed ? EOPNOTSUPP : EINVAL, "no");
    };
    CHECK_EQ(harness::error_of([&] { events::open_for_pmu(attr, pmu); }), 0);
  }
}

TEST(a_hybrid_machine_gets_a_group_for_each_kind_of_core) {
  for (const auto& [name, type, file, cpus] : {std::array{"cpu_atom", "10", "cpus", "4-7\n"},
                                               {"cpu_core", "4", "cpus", "0-3\n"},
                                               {"uncore", "11", "cpumask", "0\n"}}) {
    const std::string folder = std::string("devices/") + name;
    std::filesystem::create_directories(folder);
    core::write_file(folder + "/type", type);
    core::write_file(folder + "/" + file, cpus);
  }
  const auto pmus = events::core_pmus("devices");
  const auto configs = [&](const counter::Events& wanted, const std::vector<int>& cpus) {
    std::vector<uint64_t> all;
    for (const auto& group : counter::plan_groups(wanted, pmus, cpus)) {
      for (const auto& event : group) all.push_back(event.attr.config);
    }
    return all;
  };
  using Configs = std::vector<uint64_t>;
  const events::Named generic{"", events::plain_attr(PERF_TYPE_HARDWARE, 1)};
  const events::Named software{"", events::plain_attr(PERF_TYPE_SOFTWARE, 2)};
  const events::Named atom_only{"", events::plain_attr(10, 0xc0)};
  CHECK_EQ(configs({generic, software}, {0, 5}), (Configs{0x400000001, 2, 0xa00000001, 2}));
  CHECK_EQ(configs({generic}, {5, 6}), Configs{0xa00000001});
  CHECK_EQ(configs({software}, {0, 5}), Configs{2});
  CHECK_EQ(configs({atom_only}, {0, 5}), Configs{0xc0});
  // That one group is still not for a direct read, unless the thread stays on its kind.
  CHECK(counter::spans_kinds(pmus, {0, 5}));
  CHECK(!counter::spans_kinds(pmus, {5, 6}));

  // Time on the other kind of core is not time lost to multiplexing.
  perf_counter_value total{};
  counter::merge(total, {700, 1000, 600, 0});
  counter::merge(total, {200, 1000, 400, 0});
  CHECK(total.count == 900 && total.enabled == 1000 && total.running == 1000);
}
