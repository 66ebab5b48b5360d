// SPDX-License-Identifier: GPL-2.0
// Full, paused, small, shared and overwritten rings, and wake-ups.
#include <poll.h>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

int when_full(const Route& route) {
  return route.is(kToEveryone) ? 0 : -ENOSPC;
}

// Each of the kernel's three ways to write a record: tuned, general and for an uncovered sender.
void on_each_path(const Route& route, const perf_event_attr& attr, size_t pages,
                  const std::function<void(Listener&)>& body) {
  Listener tuned(attr, {}, pages);
  body(tuned);
  Listener general(attr, {}, pages);
  general.use_general_path();
  body(general);
  if (route.is(kToEveryone)) return;
  Listener remote(attr, {}, pages);
  in_thread([&] { body(remote); });
}

}  // namespace

ROUTE_TEST(written_and_lost_add_up_on_a_full_ring, kEveryRoute) {
  const std::string payload = pattern(page_size() / 16);
  on_each_path(route, marker_attr(), 1, [&](Listener& listener) {
    constexpr int kSent = 40;
    int refused = 0;
    for (int i = 0; i < kSent; ++i) {
      const int result = route.send(listener.fd(), 7, payload);
      if (result) CHECK_EQ(result, when_full(route));
      refused += result != 0;
    }
    const Count count = listener.count();
    CHECK_EQ(count.value, kSent);
    CHECK_LT(0, count.lost);
    CHECK_EQ(listener.texts(), Texts(kSent - count.lost, payload));
    if (when_full(route)) CHECK_EQ(refused, count.lost);

    route.say(listener, "room again");
    CHECK_EQ(listener.texts(), Texts{"room again"});
    CHECK_EQ(listener.reported_lost(), count.lost);
  });
}

ROUTE_TEST(the_losses_of_heirs_are_counted, kEveryRoute) {
  for (const uint64_t layout : {uint64_t{PERF_SAMPLE_RAW}, uint64_t{PERF_SAMPLE_MARKER}}) {
    Listener listener(inherited_attr(layout), Scope::of_task(0, pin_to()), 1);
    const auto flood = [&] {
      for (int i = 0; i < 10; ++i) route.send(listener.fd(), 7, pattern(page_size() / 4));
      CHECK_EQ(route.send(listener.fd(), 7, pattern(page_size() / 4)), when_full(route));
    };
    harness::in_child(flood);
    in_thread(flood);
    CHECK_EQ(listener.count().value, 22);
    CHECK_EQ(listener.take().size(), 3);
    CHECK_EQ(listener.count().lost, 19);
  }
}

TEST(a_group_read_counts_the_losses_of_a_living_heir) {
  perf_event_attr attr = inherited_attr();
  attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_LOST;
  const Listener listener(attr, Scope::of_task(0, pin_to()));
  listener.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
  in_thread([&] {
    say("lost");
    CHECK_EQ(listener.count().value, 1);
    CHECK_EQ(listener.count().lost, 1);
  });
  CHECK_EQ(listener.count().lost, 1);
}

ROUTE_TEST(a_paused_ring_loses_markers, kEveryRoute) {
  on_each_path(route, marker_attr(), 1, [&](Listener& listener) {
    listener.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
    CHECK_EQ(route.send(listener.fd(), 0, "paused"), when_full(route));
    listener.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
    route.say(listener, "resumed");
    CHECK_EQ(listener.texts(), Texts{"resumed"});
    CHECK_EQ(listener.count().value, 2);
    CHECK_EQ(listener.count().lost, 1);
    CHECK_EQ(listener.reported_lost(), 1);
  });
}

ROUTE_TEST(a_record_too_large_for_the_ring_is_lost, kEveryRoute) {
  harness::require(page_size() <= PERF_MARKER_MAX_SIZE, "every record fits a page this large");
  on_each_path(route, marker_attr(), 1, [&](Listener& listener) {
    CHECK_EQ(route.send(listener.fd(), 7, pattern(page_size())), when_full(route));
    route.say(listener, "small");
    CHECK_EQ(listener.texts(), Texts{"small"});
    CHECK_EQ(listener.count().lost, 1);
  });
}

ROUTE_TEST(a_ring_without_data_pages_holds_nothing, kEveryRoute) {
  on_each_path(route, marker_attr(), 0, [&](Listener& listener) {
    const Ring empty(listener.fd(), 0);
    CHECK_EQ(route.send(listener.fd(), 0, "x"), when_full(route));
    CHECK_EQ(listener.count().value, 1);
    CHECK_EQ(listener.count().lost, 1);
  });
}

ROUTE_TEST(an_overwrite_ring_keeps_the_newest, kEveryRoute) {
  harness::require(page_size() <= PERF_MARKER_MAX_SIZE, "every record fits a page this large");
  perf_event_attr attr = marker_attr();
  attr.write_backward = 1;
  on_each_path(route, attr, 0, [&](Listener& listener) {
    Ring ring(listener.fd(), 1, false);
    const auto payload = [](unsigned number) { return pattern(page_size() / 13, number); };
    for (unsigned i = 0; i < 40; ++i) route.say(listener, payload(i));
    // It would lap the ring and overwrite its own header.
    CHECK_EQ(route.send(listener.fd(), 7, pattern(page_size())), when_full(route));
    const Texts records = ring.snapshot_backward();
    CHECK_LE(10, records.size());
    for (size_t i = 0; i < records.size(); ++i) {
      CHECK_EQ(decode(attr, Record{records[i]}).text(), payload(40 - records.size() + i));
    }
    CHECK_EQ(listener.count().lost, 1);
  });
}

TEST(a_full_listener_costs_the_others_nothing) {
  Listener before;
  Listener full;
  Listener after;
  full.control(PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
  say("heard");
  CHECK_EQ(before.texts(), Texts{"heard"});
  CHECK_EQ(after.texts(), Texts{"heard"});
}

ROUTE_TEST(wakeup_events_counts_markers, kEveryRoute) {
  perf_event_attr attr = marker_attr();
  attr.wakeup_events = 2;
  on_each_path(route, attr, 1, [&](Listener& listener) {
    for (int i = 1; i <= 4; ++i) {
      route.say(listener, "x");
      CHECK_EQ(poll_now(listener.fd()), i % 2 ? 0 : POLLIN);
    }
  });
}

TEST(a_marker_wakes_a_sleeping_reader) {
  perf_event_attr attr = marker_attr();
  attr.watermark = 1;
  attr.wakeup_watermark = 1;
  Listener listener(attr);
  harness::Child sender([&] {
    usleep(20000);
    CHECK_EQ(send_write(listener.fd(), "wake up"), 0);
  });
  pollfd entry{listener.fd(), POLLIN, 0};
  CHECK_EQ(poll(&entry, 1, -1), 1);
  CHECK_EQ(listener.texts(), Texts{"wake up"});
  sender.join();
}

ROUTE_TEST(markers_share_a_ring_and_a_clock_with_other_samples, kEveryRoute) {
  constexpr uint64_t kFields = kPlain | PERF_SAMPLE_IDENTIFIER;
  perf_event_attr attr = software_attr(PERF_COUNT_SW_CONTEXT_SWITCHES);
  attr.exclude_kernel = 0;
  attr.sample_period = 1;
  attr.sample_type = kFields;
  require_root();
  const Event switches(attr);
  Ring ring(switches.fd(), 16);
  const Event listener(marker_attr(kFields));
  listener.control(PERF_EVENT_IOC_SET_OUTPUT, switches.fd());
  route.say(listener, "before");
  for (const uint64_t seen = switches.count().value; switches.count().value == seen;) usleep(1000);
  route.say(listener, "after");
  switches.disable();

  std::string order;
  uint64_t time = 0;
  ring.drain([&](Record record) {
    const Sample sample = parse_sample(attr, record).value_or(Sample{});
    CHECK_LE(std::exchange(time, sample.time), sample.time);
    const std::string word = sample.id == switches.id() ? "|" : decode(attr, record).text();
    if (!order.ends_with(word)) order += word;
  });
  CHECK_CONTAINS(order, "before|after");
}
