// SPDX-License-Identifier: GPL-2.0
// report --slowest on what a real kernel records.
#include <perf_marker.h>
#include <sys/mman.h>
#include <unistd.h>

#include "guest/marker_tool/tool.hpp"

// The C library has no frame pointers, so only the copy of the stack leads to this function.
extern "C" [[gnu::noinline, gnu::weak]] void nap_inside() {
  usleep(200'000);
}

// Its frame is larger than that copy, so only frame pointers lead to its caller.
extern "C" [[gnu::noinline, gnu::weak]] void nap_with_a_large_frame() {
  [[maybe_unused]] volatile char room[16384] = {};
  nap_inside();
}

extern "C" [[gnu::noinline, gnu::weak]] void nap_outside() {
  nap_with_a_large_frame();
}

namespace {

using namespace support;

HELPER(one_nap) {
  PERF_SPAN("nap");
  nap_outside();
  return 0;
}

// A sanitizer's own memory would add faults.
[[gnu::no_sanitize("address", "thread")]] void touch(volatile char* memory, size_t size,
                                                     size_t step) {
  for (size_t at = 0; at < size; at += step) memory[at] = 1;
}

HELPER(faults_on_two_cpus) {
  const size_t half = 150 * page_size();
  auto* const memory =
      static_cast<char*>(mmap(nullptr, 2 * half, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(memory, 2 * half, MADV_NOHUGEPAGE);
  pin_to(nth_cpu(0));
  PERF_SPAN("moves");
  touch(memory, half, page_size());
  pin_to(nth_cpu(1));
  touch(memory + half, half, page_size());
  return 0;
}

std::string explain(const std::string& recorder, const std::string& helper) {
  require_markers();
  const harness::Output output =
      harness::shell(recorder + " -o perf.data -- " + helper_command(helper) +
                     " && perf-marker report --slowest 1 --json");
  if (output.status) FAIL(output.err);
  return output.out;
}

TEST_WITHIN(a_wait_has_its_whole_stack, 180) {
  CHECK_CONTAINS(explain("perf-marker record -g", "one_nap"),
                 R"("nap_inside","nap_with_a_large_frame","nap_outside")");
}

TEST_WITHIN(a_counter_follows_a_span_to_another_cpu_or_is_unknown, 180) {
  const std::string perf = harness::stock_perf() +
                           " record -N --no-bpf-event -R -e '{software/config=12/,page-faults}:S'";
  CHECK_CONTAINS(explain(perf, "faults_on_two_cpus"), R"("change":null)");
  const std::string report = explain(perf + " --per-thread", "faults_on_two_cpus");
  constexpr std::string_view kKey = R"("change":)";
  CHECK_LE(300, std::stoul(report.substr(report.find(kKey) + kKey.size())));
}

}  // namespace
