// SPDX-License-Identifier: GPL-2.0
// The benchmark's rows notice records that do not arrive.
#include "core/event.hpp"
#include "harness/harness.hpp"

TEST(a_full_ring_cannot_pass_for_speed) {
  harness::require(perfrecord::core::markers_supported(), "this kernel has no markers");
  // A marker to all listeners succeeds even when it is lost, so only the row's check can tell.
  const std::string command = "perf-bench --strict --benchmark_filter='^listening/prctl$'";
  const harness::Output roomy = harness::shell(command);
  CHECK_EQ(roomy.status, 0);
  CHECK_CONTAINS(roomy.out, "listening/prctl");

  if (perfrecord::core::page_size() > 8192) harness::skip("one page holds a whole batch");
  const harness::Output full = harness::shell(command + " --ring-pages=1");
  CHECK_EQ(full.status, 1);
  CHECK_CONTAINS(full.out, "failed: records that arrived");
}
