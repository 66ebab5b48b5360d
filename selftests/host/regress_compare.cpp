// SPDX-License-Identifier: GPL-2.0
// The comparison behind `make regress` fails when it should.
#include "harness/harness.hpp"

namespace {

constexpr std::string_view kPassing =
    "perf_events/mmap a\tok\nuser_events/abi_test b\tok\nlibperf c\tok\nperf test: d\tok\n";

harness::Output compare(const std::string& stock, const std::string& series) {
  perfrecord::core::write_file("stock", stock);
  perfrecord::core::write_file("series", series);
  return harness::shell("'" + harness::source_path("selftests/regress/compare") + "' stock series");
}

std::string with(std::string_view line) {
  return std::string(kPassing).append(line);
}

}  // namespace

TEST(equal_verdicts_pass_and_are_counted) {
  const std::string both = with("e\tskip\nf\tFAILED\n");
  const harness::Output output = compare(both, both);
  CHECK_EQ(output.status, 0);
  CHECK_CONTAINS(output.out, "0 differ; on both, 4 pass, 1 skip and 1 fail");
}

TEST(a_changed_or_missing_verdict_fails) {
  for (const char* line : {"e\tskip\n", "e\tFAILED\n", ""}) {
    const harness::Output output = compare(with("e\tok\n"), with(line));
    CHECK_EQ(output.status, 1);
    CHECK_CONTAINS(output.out, "\n! ok ");
  }
}

TEST(guests_that_ran_nothing_fail) {
  const harness::Output output = compare("", "");
  CHECK_EQ(output.status, 1);
  CHECK_CONTAINS(output.out, "nothing passed in libperf");
}
