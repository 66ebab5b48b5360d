// SPDX-License-Identifier: GPL-2.0
// The distribution's own perf, which knows nothing of markers.
#include <algorithm>

#include "support/routes.hpp"

using namespace support;

namespace {

constexpr int kSent = 1000;

std::string text_of(int number) {
  return strf("marker number %d.", number);
}

harness::Output perf(const std::string& arguments) {
  require_markers();
  harness::Output output = harness::shell("HOME=. " + harness::stock_perf() + " " + arguments);
  if (output.status) FAIL("perf " + arguments + " failed: " + output.err);
  return output;
}

std::string workload() {
  return " -- '" + harness::self() + "' --helper marker_burst";
}

}  // namespace

// Far faster than perf's default frequency, with types 0 to 3 in turn.
HELPER(marker_burst) {
  for (int i = 0; i < kSent; ++i) CHECK_EQ(send_prctl(i % 4, text_of(i)), 0);
  return 0;
}

TEST_WITHIN(record_gets_every_marker, 180) {
  // The other options only spare the emulator perf's search for build ids and BPF programs.
  perf("record -R -e marker// -B -N --no-bpf-event -o perf.data" + workload());
  const std::string file = read_file("perf.data");
  size_t at = 0;
  for (int i = 0; i < kSent; ++i) {
    // Each CPU's ring is saved in one piece, so the order may break where the task moved.
    const size_t next = file.find(text_of(i), at);
    at = next == std::string::npos ? file.find(text_of(i)) : next;
    if (at == std::string::npos) FAIL("perf.data lacks " + text_of(i));
  }
  const std::string lines = perf("script -F event -i perf.data").out;
  CHECK_EQ(std::count(lines.begin(), lines.end(), '\n'), kSent);
  CHECK_CONTAINS(lines, "marker//");
}

TEST_WITHIN(stat_counts_by_type_and_mask, 180) {
  const std::string counts =
      perf("stat -x, -e marker// -e marker/type=3/ -e marker/type=2,mask=2/" + workload()).err;
  CHECK_CONTAINS(counts, "1000,,marker//");
  CHECK_CONTAINS(counts, "250,,marker/type=3/");
  CHECK_CONTAINS(counts, "500,,marker/type=2,mask=2/");
}
