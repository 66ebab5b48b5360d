// SPDX-License-Identifier: GPL-2.0
// Markers beside other users of perf.
#include "support/routes.hpp"
#include "support/system.hpp"
#include "support/tracers.hpp"

using namespace support;

namespace {

// `trace` starts something that takes a call chain in the middle of each marker.
template <typename Trace>
void check_chain_survives(const Route& route, Trace trace) {
  require_root();
  pin_to();
  const std::string tracepoint = kernel_fault_tracepoint();
  if (tracepoint.empty()) harness::skip("this architecture has no page-fault tracepoint");
  Listener listener(marker_attr(kPlain | PERF_SAMPLE_CALLCHAIN));
  listener.control(PERF_EVENT_IOC_SET_BPF, bpf_faulting().get());

  std::vector<std::string> chains;
  std::optional<decltype(trace(tracepoint))> tracer;
  for (int round = 0; round < 2; ++round) {
    route.say(listener, "whole");
    const Heard marker = listener.one();
    CHECK_EQ(marker.text(), "whole");
    CHECK_EQ(marker.callchain[0], PERF_CONTEXT_USER);
    CHECK_EQ(marker.unparsed, 0);
    chains.emplace_back(marker.callchain.bytes.substr(0, 16));
    if (!tracer) tracer.emplace(trace(tracepoint));
  }
  CHECK_EQ(chains[1], chains[0]);
}

}  // namespace

ROUTE_TEST(a_perf_tracer_cannot_change_the_call_chain, kPrctlAll | kIoctl | kWrite) {
  check_chain_survives(
      route, [](const std::string& name) { return Listener(tracer_attr("exceptions:" + name)); });
}

ROUTE_TEST(a_bpf_tracer_cannot_change_the_call_chain, kPrctlAll | kIoctl | kWrite) {
  check_chain_survives(route, bpf_stacks_at);
}

TEST_WITHIN(a_throttled_sibling_starts_again_under_a_busy_leader, 300) {
  require_root();
  pin_to();
  set_sysctl("kernel.perf_event_max_sample_rate", 500);
  // The address takes the leader off the tuned path.
  Listener leader(marker_attr(kPlain | PERF_SAMPLE_ADDR));
  perf_event_attr clock = software_attr(PERF_COUNT_SW_CPU_CLOCK);
  clock.sample_period = 200'000;
  clock.exclude_kernel = 0;
  const Event sibling(clock, {.group = leader.fd()});
  sibling.control(PERF_EVENT_IOC_SET_OUTPUT, leader.fd());

  int throttled = 0, released = 0;
  while (throttled < 20) {
    say("busy");
    leader.ring().drain([&](Record record) {
      throttled += record.header().type == PERF_RECORD_THROTTLE;
      released += record.header().type == PERF_RECORD_UNTHROTTLE;
    });
    CHECK_LE(throttled, released + 1);
  }
}
