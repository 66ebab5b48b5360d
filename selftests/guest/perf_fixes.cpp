// SPDX-License-Identifier: GPL-2.0
// The two fixes that open the series. They use no marker, so that they can be tested alone.
#include <unistd.h>

#include "support/listener.hpp"
#include "support/stalled.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

perf_event_attr faults(uint64_t sample_type) {
  perf_event_attr attr = software_attr(PERF_COUNT_SW_PAGE_FAULTS);
  attr.sample_period = 1;
  attr.sample_type = sample_type;
  return attr;
}

void fault(size_t times) {
  volatile char* const pages = map_pages(times);
  for (size_t i = 0; i < times; ++i) pages[i * page_size()] = 1;
}

}  // namespace

TEST(an_empty_stack_dump_does_not_shift_the_next_field) {
  Listener listener(faults(PERF_SAMPLE_STACK_USER | PERF_SAMPLE_DATA_SRC));
  fault(1);
  listener.disable();
  size_t samples = 0;
  listener.ring().drain([&](Record record) {
    const Words body{record.body()};
    CHECK_EQ(body.size(), 2);
    CHECK_EQ(body[0], 0);
    CHECK_EQ(body[1] & PERF_MEM_OP_NA, PERF_MEM_OP_NA);
    ++samples;
  });
  CHECK_LT(0, samples);
}

TEST(a_live_copy_of_a_group_does_not_hide_its_losses) {
  perf_event_attr attr = faults(PERF_SAMPLE_TID | PERF_SAMPLE_TIME);
  attr.inherit = 1;
  attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_LOST;
  const Listener leader(attr, Scope::of_task(0, pin_to()), 1);
  const harness::Child copy([] { pause(); });
  fault(page_size() / 8);
  struct {
    uint64_t members, value, lost;
  } group{};
  CHECK_EQ(read(leader.fd(), &group, sizeof group), sizeof group);
  CHECK_LT(0, group.lost);
}
