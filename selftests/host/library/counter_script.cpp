// SPDX-License-Identifier: GPL-2.0
// The direct read's protocol, against a control page and a CPU that follow a script.
#include <functional>

#include "counter/sequence.hpp"
#include "harness/harness.hpp"

using namespace perfrecord::counter;

namespace {

struct Machine {
  perf_event_mmap_page page[2] = {};
  uint64_t registers[3] = {};
  uint64_t cycles = 0;
  int reads = 0;
  // Runs just after the nth register read, as an interrupt might.
  std::function<void(int)> interrupt = [](int) {};
  perf_counter_value values[2] = {};

  Machine() {
    for (uint32_t i = 0; i < 2; ++i) {
      page[i].index = i + 1;
      page[i].pmc_width = 48;
      page[i].cap_user_rdpmc = 1;
    }
  }

  uint64_t counter(uint32_t index) {
    CHECK(index == 1 || index == 2);
    const uint64_t value = registers[index];
    interrupt(++reads);
    return value;
  }
  [[nodiscard]] uint64_t clock() const { return cycles; }

  int read(size_t size = 1, bool timed = false) {
    Page* const pages[] = {&page[0], &page[1]};
    return read_group({pages, size}, *this, timed, values);
  }
  uint64_t count() {
    CHECK_EQ(read(), PERF_COUNTER_DIRECT);
    return values[0].count;
  }
};

}  // namespace

TEST(counts_on_through_a_wrap_at_every_width) {
  for (const unsigned width : {32, 40, 48, 64}) {
    Machine machine;
    const uint64_t mask = ~0ULL >> (64 - width);
    machine.page[0].pmc_width = width;
    // 5000 are counted, and the register starts 10 short of wrapping.
    machine.page[0].offset = 5010;
    for (uint64_t passed = 0; passed < 20; ++passed) {
      machine.registers[1] = (passed - 10) & mask;
      CHECK_EQ(machine.count(), 5000 + passed);
    }
  }
}

TEST(a_top_down_metric_is_left_to_the_kernel) {
  Machine machine;
  machine.page[1].index = (1U << 29) + 1;
  CHECK_EQ(machine.read(2), PERF_COUNTER_UNSUPPORTED);
  CHECK(!is_packed((1U << 30) + 4));  // the slots beside it are an ordinary fixed counter
}

TEST(bits_above_the_width_are_ignored) {
  Machine machine;
  machine.page[0].pmc_width = 32;
  machine.registers[1] = 0xdead00000007;
  CHECK_EQ(machine.count(), 7);
}

TEST(retries_until_the_page_holds_still) {
  Machine machine;
  machine.page[0].offset = 100;
  machine.registers[1] = 1;
  machine.interrupt = [&](int reads) {
    if (reads > 3) return;
    machine.page[0].lock += 2;
    machine.page[0].offset += 1000;
    machine.page[0].index = 2;
    machine.registers[2] = reads;
  };
  CHECK_EQ(machine.count(), 3103);
  CHECK_EQ(machine.reads, 4);
}

TEST(index_0_reads_no_register) {
  Machine machine;
  machine.page[0].index = 0;
  CHECK_EQ(machine.read(), PERF_COUNTER_NOT_SCHEDULED);
  machine.page[0].index = 1;
  machine.page[0].cap_user_rdpmc = 0;
  CHECK_EQ(machine.read(), PERF_COUNTER_UNSUPPORTED);
  CHECK_EQ(machine.reads, 0);
}

TEST(being_scheduled_out_midway_falls_back) {
  Machine machine;
  machine.interrupt = [&](int) {
    machine.page[0].lock += 2;
    machine.page[0].index = 0;
  };
  CHECK_EQ(machine.read(), PERF_COUNTER_NOT_SCHEDULED);
}

TEST(a_group_starts_over_if_an_earlier_member_changes) {
  Machine machine;
  machine.registers[2] = 7;
  machine.interrupt = [&](int reads) {
    if (reads != 2) return;
    machine.page[0].lock += 2;
    machine.page[0].offset = 500;
  };
  CHECK_EQ(machine.read(2), PERF_COUNTER_DIRECT);
  CHECK_EQ(machine.values[0].count, 500);
  CHECK_EQ(machine.values[1].count, 7);
  CHECK_EQ(machine.reads, 4);
}

TEST(times_are_brought_up_to_now) {
  Machine machine;
  perf_event_mmap_page& page = machine.page[0];
  page.time_enabled = 3000;
  page.time_running = 1000;
  CHECK_EQ(machine.read(1, true), PERF_COUNTER_NO_CLOCK);

  // Half a nanosecond a cycle, with a product that needs more than 64 bits.
  page.cap_user_time = 1;
  page.time_mult = 1U << 30;
  page.time_shift = 31;
  page.time_offset = -(1ULL << 49);
  machine.cycles = (1ULL << 50) + 2000;
  CHECK_EQ(machine.read(2, true), PERF_COUNTER_DIRECT);
  CHECK_EQ(machine.values[1].enabled, 4000);
  CHECK_EQ(machine.values[1].running, 2000);

  // A 32-bit clock that has wrapped since the page was written.
  page.cap_user_time_short = 1;
  page.time_mask = UINT32_MAX;
  page.time_cycles = (1ULL << 50) - 100;
  machine.cycles = 4000;
  CHECK_EQ(machine.read(1, true), PERF_COUNTER_DIRECT);
  CHECK_EQ(machine.values[0].enabled, 5000);
}

TEST(scaling_neither_overflows_nor_divides_by_0) {
  CHECK_EQ(scale(100, 4000, 1000), 400);
  CHECK_EQ(scale(100, 1000, 1000), 100);
  CHECK_EQ(scale(100, 1000, 0), 0);
  CHECK_EQ(scale((1ULL << 60) + 1, 3ULL << 40, 1ULL << 40), (3ULL << 60) + 3);
  CHECK_EQ(scale(1ULL << 63, 4, 1), UINT64_MAX);
}
