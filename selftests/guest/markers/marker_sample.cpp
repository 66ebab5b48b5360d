// SPDX-License-Identifier: GPL-2.0
// The rest of the sample: ids, clock, call chain and stack, and what an overflow can set off.
#include <fcntl.h>

#include <atomic>
#include <csignal>

#include "support/routes.hpp"
#include "support/system.hpp"
#include "support/tracers.hpp"

using namespace support;

namespace {

constexpr uint64_t kTunedFields[] = {
    PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP,        PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
    PERF_SAMPLE_ID,         PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU, PERF_SAMPLE_PERIOD};
constexpr size_t kLargestRecord = 65528;
// liburing is built without frame pointers, so a chain may end inside it. So is glibc's i386
// prctl(), which keeps a value of its own in %ebp.
constexpr unsigned kWithFrames =
    kEveryRoute & ~(kUringCmd | kUringWrite | (sizeof(long) == 4 ? kPrctl | kPrctlAll : 0));

// The record, with what differs between any two listeners checked and then zeroed.
std::string comparable(Listener& listener, uint64_t before) {
  const Heard marker = listener.one();
  std::string bytes = *marker.bytes;
  size_t at = sizeof(perf_event_header);
  for (const uint64_t field : kTunedFields) {
    if (!(listener.attr().sample_type & field)) continue;
    const uint64_t word = Words{std::string_view(bytes).substr(at)}[0];
    const bool id = field & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
    if (id) CHECK_EQ(word, listener.id());
    if (field == PERF_SAMPLE_TIME) CHECK(before <= word && word <= monotonic_ns());
    if (id || field == PERF_SAMPLE_TIME) bytes.replace(at, 8, 8, '\0');
    at += 8;
  }
  return bytes;
}

void compare_paths(const Route& route, uint64_t fields, const std::vector<size_t>& sizes,
                   uint16_t frames = 0) {
  perf_event_attr attr = marker_attr(fields | PERF_SAMPLE_RAW);
  attr.sample_max_stack = frames;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  const size_t pages = sizes.back() < 4000 ? 2 : 8;
  Listener tuned(attr, {}, pages);
  Listener general(attr, {}, pages);
  general.use_general_path();
  for (const size_t size : sizes) {
    const uint64_t before = monotonic_ns();
    CHECK_EQ(route.send(tuned.fd(), size % 3, pattern(size)), 0);
    if (route.is(kToDescriptor)) CHECK_EQ(route.send(general.fd(), size % 3, pattern(size)), 0);
    CHECK_EQ(comparable(tuned, before), comparable(general, before));
  }
}

// Runs `body` below `depth` more frames, and returns the address that they return to.
[[gnu::noinline]] uintptr_t nested(int depth, const std::function<void()>& body) {
  if (depth) return nested(depth - 1, body);
  body();
  return reinterpret_cast<uintptr_t>(__builtin_return_address(0));
}

std::atomic<int> signals;

void count_signals(int number) {
  signal(number, [](int) { ++signals; });
}

}  // namespace

ROUTE_TEST(has_the_ids_and_clock_of_any_sample, kEveryRoute) {
  perf_event_attr attr = stateful_attr();
  attr.sample_type |=
      PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_PERIOD | PERF_SAMPLE_ADDR;
  in_thread([&] {
    const int cpu = pin_to(nth_cpu(1));
    Listener listener(attr);
    const uint64_t before = monotonic_ns();
    route.say(listener, "fields");
    const Heard marker = listener.one();
    CHECK(before <= marker.time && marker.time <= monotonic_ns());
    CHECK_EQ(marker.pid, getpid());
    CHECK_EQ(marker.tid, gettid());
    CHECK_EQ(marker.cpu, cpu);
    CHECK_EQ(marker.id, listener.id());
    CHECK_EQ(marker.stream_id, listener.id());
    CHECK_EQ(marker.period, 1);
    CHECK_EQ(marker.addr, 0);
  });
}

ROUTE_TEST(has_the_senders_registers_and_stack, kEveryRoute) {
  Listener listener(stateful_attr());
  volatile uint64_t on_stack = 0x1122334455667788;
  route.say(listener, "state");
  const Heard marker = listener.one();
  CHECK_NE(marker.ip, 0);
  CHECK_EQ(marker.regs_user.size(), 1);
  CHECK_EQ(marker.regs_user[0], marker.ip);
  CHECK_EQ(marker.regs_intr.size(), 1);
  CHECK_EQ(marker.regs_intr[0], marker.ip);
  CHECK_LE(2, marker.callchain.size());
  CHECK_EQ(marker.callchain[0], uint64_t{PERF_CONTEXT_USER});
  CHECK_EQ(marker.callchain[1], marker.ip);
  CHECK_CONTAINS(marker.stack, bytes_of(uint64_t{on_stack}));
}

ROUTE_TEST(has_the_senders_call_chain, kWithFrames) {
  Listener listener(marker_attr(kPlain | PERF_SAMPLE_CALLCHAIN));
  const uint64_t caller = nested(3, [&] { route.say(listener, "deep"); });
  CHECK_CONTAINS(listener.one().callchain.bytes,
                 bytes_of(caller) + bytes_of(caller) + bytes_of(caller));
}

TEST(the_marker_field_comes_after_every_other) {
  require_root();
  perf_event_attr attr = stateful_attr(PERF_SAMPLE_MARKER);
  attr.sample_type |= (PERF_SAMPLE_WEIGHT_STRUCT - 1) &
                      ~(PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_AUX);
  attr.sample_type |= PERF_SAMPLE_AUX;
  Listener listener(attr);
  say("covered");
  in_thread([&] { CHECK_EQ(send_write(listener.fd(), "uncovered"), 0); });
  CHECK_EQ(listener.texts(), (Texts{"covered", "uncovered"}));
}

TEST(the_tuned_path_matches_the_general_one_for_every_sample_type) {
  pin_to();
  for (unsigned choice = 0; choice < 1U << std::size(kTunedFields); ++choice) {
    uint64_t fields = 0;
    for (size_t i = 0; i < std::size(kTunedFields); ++i) {
      if (choice >> i & 1) fields |= kTunedFields[i];
    }
    compare_paths(all_routes()[0], fields, {choice % 41});
  }
}

ROUTE_TEST(the_tuned_path_matches_the_general_one_across_pages, kEveryRoute) {
  pin_to(nth_cpu(1));
  uint64_t fields = 0;
  for (const uint64_t field : kTunedFields) fields |= field;
  std::vector<size_t> sizes;
  for (size_t size = 1; size < 4000; size += 1 + size / 4) sizes.push_back(size);
  compare_paths(route, fields, sizes);
}

ROUTE_TEST(the_tuned_path_matches_the_general_one_for_large_records, kEveryRoute) {
  pin_to();
  compare_paths(route, kPlain, {4000, 4096, 4097, 8191, 12000, 16383, PERF_MARKER_MAX_SIZE});
}

// One send reaches both listeners, so their chains must be equal.
ROUTE_TEST(the_tuned_path_matches_the_general_one_for_call_chains, kToEveryone) {
  pin_to();
  for (const uint16_t frames : {0, 1, 2, 5}) {
    nested(40, [&] {
      compare_paths(route, kPlain | PERF_SAMPLE_CALLCHAIN, {0, 16, 300, 3900, 9000, 16384}, frames);
    });
  }
}

TEST(a_record_may_wrap_at_any_word) {
  perf_event_attr attr = marker_attr(kPlain | PERF_SAMPLE_ID | PERF_SAMPLE_PERIOD);
  Listener listener(attr, {}, 1);
  // An odd number of words, so that the ring's end falls on each of them in turn.
  const std::string payload = pattern(16);
  for (size_t i = 0; i < page_size() / 8; ++i) {
    CHECK_EQ(send_prctl(7, payload), 0);
    const Heard marker = listener.one();
    CHECK_EQ(marker.bytes->size(), 72);
    CHECK(marker.data == payload && marker.type == 7 && marker.period == 1 && marker.id);
    CHECK_EQ(marker.tid, gettid());
  }
}

ROUTE_TEST(the_largest_record_shrinks_its_stack_and_wraps, kEveryRoute) {
  const std::string payload = pattern(PERF_MARKER_MAX_SIZE);
  for (const uint64_t layout : {uint64_t{PERF_SAMPLE_RAW}, uint64_t{PERF_SAMPLE_MARKER}}) {
    perf_event_attr attr = stateful_attr(layout);
    attr.sample_type |= PERF_SAMPLE_WEIGHT | PERF_SAMPLE_CODE_PAGE_SIZE;  // after the stack
    attr.sample_stack_user = kLargestRecord;
    Listener listener(attr, {}, 2 * 65536 / page_size());
    for (int i = 0; i < 3; ++i) {
      nested(2000, [&] { route.say(listener, payload); });
      const Heard marker = listener.one();
      CHECK_EQ(marker.text(), payload);
      CHECK_EQ(marker.bytes->size(), kLargestRecord);
      CHECK_LE(2, marker.callchain.size());
      CHECK_LT(40000, marker.stack.size());
    }
    CHECK_LT(listener.ring().size(), listener.ring().head());
  }
}

// With call chains this long, a record can outgrow the header's 16-bit size.
ROUTE_TEST(a_record_above_the_largest_is_lost, kWithFrames) {
  constexpr int kFrames = 7000;
  set_sysctl("kernel.perf_event_max_stack", kFrames);
  for (const uint64_t layout : {uint64_t{PERF_SAMPLE_RAW}, uint64_t{PERF_SAMPLE_MARKER}}) {
    for (const uint64_t stack : {0, +PERF_SAMPLE_STACK_USER}) {
      perf_event_attr attr = marker_attr(layout | stack | PERF_SAMPLE_CALLCHAIN);
      attr.sample_stack_user = 8192;
      Listener listener(attr, {}, 4 * 65536 / page_size());
      nested(kFrames, [&] {
        // The header, the chain with its length and context, an empty dump and the marker's own.
        const size_t room = kLargestRecord - 8 - 8 * (kFrames + 2) - (stack ? 8 : 0) -
                            (layout == PERF_SAMPLE_RAW ? 16 : 12);
        for (const size_t size : {room - 16, room - 8, room}) {
          CHECK_EQ(route.send(listener.fd(), 7, pattern(size)), 0);
          CHECK_EQ(listener.one().data, pattern(size));
        }
        for (const size_t size : {room + 1, size_t{PERF_MARKER_MAX_SIZE}}) {
          CHECK_EQ(route.send(listener.fd(), 7, pattern(size)),
                   route.is(kToEveryone) ? 0 : -ENOSPC);
        }
      });
      route.say(listener, "small");
      CHECK_EQ(listener.texts(), Texts{"small"});
      CHECK_EQ(listener.reported_lost(), 2);
      CHECK_EQ(listener.count().lost, 2);
      CHECK_EQ(listener.count().value, 6);
    }
  }
}

ROUTE_TEST(a_bpf_program_filters_covered_senders, kEveryRoute) {
  for (const int verdict : {0, 1}) {
    Listener listener;
    listener.control(PERF_EVENT_IOC_SET_BPF, bpf_returning(verdict).get());
    route.say(listener, "covered");
    CHECK_EQ(listener.take().size(), verdict);
    in_thread([&] { route.say(listener, "uncovered"); });
    CHECK_EQ(listener.take().size(), route.is(kToDescriptor) ? 1 : 0);
  }
}

ROUTE_TEST(sigtrap_goes_to_a_covered_sender, kEveryRoute) {
  count_signals(SIGTRAP);
  perf_event_attr attr = marker_attr();
  attr.sigtrap = attr.remove_on_exec = 1;
  Listener listener(attr);
  in_thread([&] { route.say(listener, "uncovered"); });
  CHECK_EQ(signals.load(), 0);
  route.say(listener, "covered");
  CHECK(eventually([] { return signals == 1; }));
}

ROUTE_TEST(a_refresh_limit_disables_the_listener, kEveryRoute) {
  Listener listener;
  listener.control(PERF_EVENT_IOC_REFRESH, 2);
  route.say(listener, "one");
  route.say(listener, "two");
  CHECK_EQ(listener.texts(), (Texts{"one", "two"}));
  // perf disables it from an interrupt, a moment later.
  CHECK(eventually([&] {
    route.say(listener, "more");
    return listener.take().empty();
  }));
}

ROUTE_TEST(o_async_signals_each_marker, kEveryRoute) {
  count_signals(SIGIO);
  Listener listener;
  CHECK_EQ(fcntl(listener.fd(), F_SETOWN, getpid()), 0);
  CHECK_EQ(fcntl(listener.fd(), F_SETFL, O_ASYNC), 0);
  route.say(listener, "signalled");
  CHECK(eventually([] { return signals == 1; }));
  CHECK_EQ(listener.texts(), Texts{"signalled"});
}
