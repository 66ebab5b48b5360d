// SPDX-License-Identifier: GPL-2.0
// The marker in the record: both layouts, every size, strings and padding.
#include "support/routes.hpp"

using namespace support;
using namespace std::string_literals;

namespace {

constexpr uint64_t kLayouts[] = {PERF_SAMPLE_RAW, PERF_SAMPLE_MARKER};

// The field as the manual draws it, built without the library's parser.
std::string field(uint64_t layout, uint64_t type, const std::string& data) {
  const auto size = static_cast<uint32_t>(data.size());
  const uint32_t raw_size = 12 + (size + 7) / 8 * 8;
  std::string bytes = layout == PERF_SAMPLE_RAW
                          ? bytes_of(raw_size) + bytes_of(size) + bytes_of(type) + data
                          : bytes_of(type) + bytes_of(size) + data;
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return bytes;
}

void check_arrives(const Route& route, Listener& listener, uint64_t type, const std::string& sent,
                   const std::string& expected) {
  CHECK_EQ(route.send(listener.fd(), type, sent), 0);
  if (sent.empty() && route.is(kWritev)) return CHECK_EQ(listener.texts(), Texts{});
  CHECK_EQ(listener.one().bytes->substr(sizeof(perf_event_header)),
           field(listener.attr().sample_type, type, expected));
}

}  // namespace

ROUTE_TEST(every_length_to_64_arrives_exactly, kEveryRoute) {
  for (const uint64_t layout : kLayouts) {
    Listener listener(marker_attr(layout));
    for (size_t size = 0; size <= 64; ++size) {
      check_arrives(route, listener, 7, pattern(size), pattern(size));
      check_arrives(route, listener, 0, pattern(size), pattern(size) + '\0');
    }
  }
}

// Around where the kernel stops using its stack, leaves the tuned path and crosses a page.
ROUTE_TEST(larger_payloads_arrive_exactly, kEveryRoute) {
  for (const uint64_t layout : kLayouts) {
    Listener listener(marker_attr(layout));
    for (const size_t edge : {256, 3840, 4096, PERF_MARKER_MAX_SIZE - 1}) {
      for (const size_t size : {edge - 1, edge, edge + 1}) {
        const std::string sent = pattern(size, size);
        check_arrives(route, listener, 7, sent, sent);
        check_arrives(route, listener, 0, sent, sent + '\0');
      }
    }
  }
}

ROUTE_TEST(one_more_than_the_maximum_is_refused, kEveryRoute) {
  Listener listener;
  const std::string large = pattern(PERF_MARKER_MAX_SIZE) + '\0';
  CHECK_EQ(route.send(listener.fd(), 0, large), -EMSGSIZE);
  CHECK_EQ(route.send(listener.fd(), 7, large), -EMSGSIZE);
  CHECK_EQ(route.send(listener.fd(), 7, std::string(65536 + 8, 'x')), -EMSGSIZE);
  CHECK_EQ(listener.ring().head(), 0);
  CHECK_EQ(listener.count().value, 0);
}

ROUTE_TEST(a_string_ends_in_one_nul, kEveryRoute) {
  for (const uint64_t layout : kLayouts) {
    Listener listener(marker_attr(layout));
    check_arrives(route, listener, 0, "ended\0"s, "ended\0"s);
    check_arrives(route, listener, 0, "\0"s, "\0"s);
    check_arrives(route, listener, 0, "in\0side"s, "in\0side\0"s);
    check_arrives(route, listener, 0, "two\0\0"s, "two\0\0"s);
    const std::string longest = pattern(PERF_MARKER_MAX_SIZE - 1) + '\0';
    check_arrives(route, listener, 0, longest, longest);
  }
}

ROUTE_TEST(padding_is_zeroed_in_a_used_ring, kEveryRoute) {
  const std::string dirt(200, '\xff');
  for (const uint64_t layout : kLayouts) {
    for (const bool general : {false, true}) {
      Listener listener(marker_attr(layout), {}, 1);
      if (general) listener.use_general_path();
      while (listener.ring().head() < listener.ring().size()) {
        check_arrives(route, listener, 7, dirt, dirt);
      }
      for (size_t size = 1; size <= 16; ++size) {
        check_arrives(route, listener, 7, dirt, dirt);  // this soils the kernel's buffer too
        check_arrives(route, listener, 7, pattern(size), pattern(size));
      }
    }
  }
}

ROUTE_TEST(the_type_is_as_wide_as_the_route, kEveryRoute) {
  // A 32-bit program's prctl and SET_MARKER_TYPE have only a long to put it in.
  const uint64_t width = route.is(kIoctl | kUringCmd) ? UINT64_MAX : ULONG_MAX;
  Listener listener;
  for (const uint64_t type : {0x80000000ULL, 0xffffff00ULL, 0xffffffffULL, 0x100000001ULL,
                              0xfedcba9876543210ULL, ~0ULL}) {
    CHECK_EQ(route.send(listener.fd(), type, "typed"), 0);
    const Heard marker = listener.one();
    CHECK_EQ(marker.type, type & width);
    CHECK_EQ(marker.data, "typed");
  }
}

ROUTE_TEST(a_listener_may_leave_the_payload_out, kEveryRoute) {
  Listener listener(marker_attr(PERF_SAMPLE_TID));
  route.say(listener, "unseen");
  const Heard marker = listener.one();
  CHECK_EQ(marker.bytes->size(), 16);
  CHECK_EQ(marker.tid, gettid());
}

ROUTE_TEST(each_listener_gets_its_own_layout, kToEveryone) {
  Listener first(marker_attr(PERF_SAMPLE_RAW | PERF_SAMPLE_CALLCHAIN));
  Listener second(marker_attr(PERF_SAMPLE_MARKER | PERF_SAMPLE_ID));
  Listener third(marker_attr(PERF_SAMPLE_RAW));
  Listener fourth(marker_attr(PERF_SAMPLE_MARKER | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN));
  route.say(first, "to all");
  for (Listener* listener : {&first, &second, &third, &fourth}) {
    const Heard marker = listener->one();
    CHECK_EQ(marker.text(), "to all");
    CHECK_EQ(marker.id, listener->attr().sample_type & PERF_SAMPLE_ID ? listener->id() : 0);
  }
}
