// SPDX-License-Identifier: GPL-2.0
// The stored format of spans and values. These bytes are in users' files: never change them.
#include "core/event.hpp"
#include "core/text.hpp"
#include "harness/harness.hpp"
#include "send/encoding.hpp"

using namespace perfrecord;
using namespace perfrecord::marker;

TEST(version_1_has_these_bytes) {
  const auto stored = [](const Payload& payload) {
    return core::strf("%lx ", payload.type()) + core::hex(payload.bytes());
  };
  CHECK_EQ(stored(encode_span_begin(0x1122, "db")),
           "ffffff00 01001000000000002211000000000000646200");
  CHECK_EQ(stored(encode_span_end(0x1122)), "ffffff01 0100100000000000221100000000000000");
  CHECK_EQ(stored(encode_span_enter(0x1122)), "ffffff03 0100100000000000221100000000000000");
  CHECK_EQ(stored(encode_span_leave(0x1122)), "ffffff04 0100100000000000221100000000000000");
  CHECK_EQ(stored(encode_value("n", int64_t{-2})), "ffffff02 0101100000000000feffffffffffffff6e00");
  CHECK_EQ(stored(encode_value("n", uint64_t{3})), "ffffff02 010210000000000003000000000000006e00");
  CHECK_EQ(stored(encode_value("n", 1.5)), "ffffff02 0103100000000000000000000000f83f6e00");
}

TEST(a_later_writers_extra_fields_are_skipped) {
  std::string bytes(encode_span_begin(7, "db").bytes());
  bytes.insert(16, "EXTENDED").append("trailer");
  bytes[2] = 24;
  bytes[4] = 1;
  const auto begin = std::get<SpanBegin>(decode(PERF_MARKER_TYPE_SPAN_BEGIN, bytes).value());
  CHECK_EQ(begin.id, 7);
  CHECK_EQ(begin.name, "db");
}

TEST(malformed_payloads_are_not_decoded) {
  const std::string good(encode_value("name", 1.0).bytes());
  const auto decodes = [](std::string_view bytes) {
    return decode(PERF_MARKER_TYPE_VALUE, bytes).has_value();
  };
  CHECK(decodes(good));
  for (size_t size = 0; size < good.size(); ++size) CHECK(!decodes(good.substr(0, size)));
  for (const auto& [at, byte] : {std::pair{0, 2}, {1, 0}, {1, 4}, {2, 15}, {3, 0xff}}) {
    std::string bad = good;
    bad[at] = static_cast<char>(byte);
    CHECK(!decodes(bad));
  }
  CHECK(!decode(5, good));
  CHECK(!decode(PERF_MARKER_TYPE_SPAN_END, encode_span_end(0).bytes()));
}

TEST(with_no_listener_nothing_is_evaluated) {
  CHECK_EQ(perf_marker_supported() != 0, core::markers_supported());
  harness::require(!perf_marker_enabled(), "somebody on this machine is listening");
  int evaluated = 0;
  const auto name = [&] { return ++evaluated, "name"; };
  errno = EDOM;
  PERF_MARK(name());
  PERF_MARKF("%s", name());
  PERF_MARK_DATA(1, name(), 1);
  PERF_MARK_INT(name(), 1);
  PERF_MARK_UINT(name(), 1);
  PERF_MARK_DOUBLE(name(), 1);
  PERF_SPAN(name());
  PERF_SPANF("%s", name());
  CHECK_EQ(PERF_SPAN_BEGIN(name()), 0);
  PERF_SPAN_END(*name());
  PERF_SPAN_ENTER(*name());
  PERF_SPAN_LEAVE(*name());
  PERF_SPAN_INSIDE(*name());
  CHECK_EQ(perf_marker_string("direct"), 0);
  CHECK_EQ(perf_marker_send_to(-1, 0, "", 0), perf_marker_supported() ? -EBADF : -ENOSYS);
  CHECK_EQ(evaluated, 0);
  CHECK_EQ(errno, EDOM);
}
