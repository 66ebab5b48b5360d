// SPDX-License-Identifier: GPL-2.0
#include "payload.hpp"

#include "support/routes.hpp"

namespace stress {

using namespace support;

namespace {

uint64_t checksum(std::string_view payload) {
  return std::hash<std::string_view>()(payload.substr(sizeof Stamp::checksum));
}

}  // namespace

void stamp_payload(std::string& payload, const Stamp& stamp, size_t filling) {
  static const std::string source = pattern(PERF_MARKER_MAX_SIZE + 256);
  payload.assign(reinterpret_cast<const char*>(&stamp), sizeof stamp);
  payload.append(source, (stamp.sequence + stamp.stream) % 256, filling);
  const uint64_t sum = checksum(payload);
  memcpy(payload.data(), &sum, sizeof sum);
}

const char* Checker::check(const perf_event_attr& attr, Record record) {
  switch (record.header().type) {
    case PERF_RECORD_SAMPLE:
      break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_THROTTLE:  // of a timer
    case PERF_RECORD_UNTHROTTLE:
      return nullptr;
    default:
      return "a record of an unexpected type";
  }
  const auto sample = parse_sample(attr, record);
  if (!sample || sample->unparsed) return "a malformed sample";
  if (sample->period != 1 && sample->raw.size() == 4) {
    ++timer_samples;
    return nullptr;
  }

  const auto marker = parse_marker(*sample);
  Stamp stamp;
  if (!marker || marker->data.size() < sizeof stamp) return "a malformed marker";
  memcpy(&stamp, marker->data.data(), sizeof stamp);
  if (stamp.checksum != checksum(marker->data) || stamp.type != marker->type ||
      marker->padding.find_first_not_of('\0') != std::string_view::npos) {
    return "a torn marker";
  }
  if (sample->callchain.size() && sample->callchain[0] != PERF_CONTEXT_USER) {
    return "somebody else's call chain";
  }
  if (stamp.pid != sample->pid || stamp.tid != sample->tid) return "the wrong sender";
  if (stamp.listener != kAnyListener && stamp.listener != sample->id) return "the wrong listener";
  uint64_t& next = next_[{sample->id, stamp.stream}];
  if (stamp.sequence < next) return "a repeated or overtaken marker";
  next = stamp.sequence + 1;
  ++markers;
  return nullptr;
}

void drain(Ring& ring, const perf_event_attr& attr, Checker& checker) {
  ring.drain([&](Record record) {
    if (const char* const fault = checker.check(attr, record)) {
      FAIL(std::string(fault) + ": " + harness::show(record.bytes));
    }
  });
}

TEST(the_checker_sees_each_kind_of_damage) {
  Listener listener(marker_attr(kPlain | PERF_SAMPLE_ID | PERF_SAMPLE_PERIOD));
  const auto self = static_cast<uint32_t>(getpid());
  Checker checker;
  const auto verdict = [&](const Stamp& stamp, char last_bits = 0) {
    std::string payload;
    stamp_payload(payload, stamp, 20);
    payload.back() ^= last_bits;
    CHECK_EQ(send_prctl(1, payload), 0);
    const char* const fault = checker.check(listener.attr(), Record{*listener.one().bytes});
    return std::string(fault ? fault : "good");
  };
  CHECK_EQ(verdict({0, 1, listener.id(), 5, 0, self, self}), "good");
  CHECK_CONTAINS(verdict({0, 1, kAnyListener, 5, 0, self, self}), "repeated");
  CHECK_CONTAINS(verdict({0, 1, kAnyListener, 6, 0, self, self}, 1), "torn");
  CHECK_CONTAINS(verdict({0, 2, kAnyListener, 6, 0, self, self}), "torn");
  CHECK_CONTAINS(verdict({0, 1, kAnyListener, 6, 0, self, self + 1}), "sender");
  CHECK_CONTAINS(verdict({0, 1, listener.id() + 1, 6, 0, self, self}), "listener");
}

}  // namespace stress
