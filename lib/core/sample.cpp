// SPDX-License-Identifier: MIT
#include "core/sample.hpp"

#include <bit>

namespace perfrecord::core {
namespace {

// Reading past the end gives zeros and clears ok().
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}
  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count, size_t each = 1) {
    if (count > rest_.size() / each) {
      ok_ = false;
      return {};
    }
    const std::string_view taken = rest_.substr(0, count * each);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  Words words(uint64_t count) { return {take(count, 8)}; }
  uint32_t u32() { return get<uint32_t>(); }
  uint64_t u64() { return get<uint64_t>(); }

 private:
  template <typename T>
  T get() {
    T value = 0;
    if (const auto bytes = take(sizeof value); !bytes.empty()) {
      memcpy(&value, bytes.data(), sizeof value);
    }
    return value;
  }

  std::string_view rest_;
  bool ok_ = true;
};

Words take_read_values(Cursor& in, uint64_t format) {
  const std::string_view start = in.rest();
  const uint64_t events = format & PERF_FORMAT_GROUP ? in.u64() : 1;
  in.words(
      std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
  in.take(events, 8 + 8 * std::popcount(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
  return {start.substr(0, start.size() - in.rest().size())};
}

void skip_branch_stack(Cursor& in, uint64_t type) {
  constexpr uint64_t kCounters = 1U << 19;  // PERF_SAMPLE_BRANCH_COUNTERS, since Linux 6.8
  const uint64_t branches = in.u64();
  if (type & PERF_SAMPLE_BRANCH_HW_INDEX) in.u64();
  in.take(branches, sizeof(perf_branch_entry) + (type & kCounters ? 8 : 0));
}

Words take_regs(Cursor& in, uint64_t mask) {
  return in.u64() == PERF_SAMPLE_REGS_ABI_NONE ? Words{} : in.words(std::popcount(mask));
}

void take_tid(Cursor& in, Sample& sample) {
  sample.pid = in.u32();
  sample.tid = in.u32();
}

void take_ids_and_cpu(Cursor& in, uint64_t type, Sample& sample) {
  if (type & PERF_SAMPLE_ID) sample.id = in.u64();
  if (type & PERF_SAMPLE_STREAM_ID) sample.stream_id = in.u64();
  if (type & PERF_SAMPLE_CPU) {
    sample.cpu = in.u32();
    in.u32();
  }
}

// Those up to RAW, which are all that most samples have.
constexpr uint64_t kEarlyFields = (2 * PERF_SAMPLE_RAW - 1) | PERF_SAMPLE_IDENTIFIER;

[[gnu::noinline]] Cursor take_late_fields(Cursor in, const perf_event_attr& attr, Sample& sample) {
  const uint64_t type = attr.sample_type;
  if (type & PERF_SAMPLE_BRANCH_STACK) skip_branch_stack(in, attr.branch_sample_type);
  if (type & PERF_SAMPLE_REGS_USER) sample.regs_user = take_regs(in, attr.sample_regs_user);
  if (type & PERF_SAMPLE_STACK_USER) {
    sample.stack_room = in.u64();
    sample.stack = in.take(sample.stack_room);
    if (sample.stack_room) sample.stack = sample.stack.substr(0, in.u64());
  }
  if (type & PERF_SAMPLE_WEIGHT_TYPE) in.u64();
  in.words(std::popcount(type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)));
  if (type & PERF_SAMPLE_REGS_INTR) sample.regs_intr = take_regs(in, attr.sample_regs_intr);
  if (type & PERF_SAMPLE_PHYS_ADDR) in.u64();
  if (type & PERF_SAMPLE_CGROUP) sample.cgroup = in.u64();
  in.words(std::popcount(type & (PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE)));
  if (type & PERF_SAMPLE_AUX) in.take(in.u64());
  if (type & PERF_SAMPLE_MARKER) sample.marker_field = in.take(in.rest().size());
  return in;
}

}  // namespace

[[gnu::flatten]] bool parse_sample_into(const perf_event_attr& attr, Record record,
                                        Sample& sample) {
  const uint64_t type = attr.sample_type;
  Cursor in(record.body());
  if (type & PERF_SAMPLE_IDENTIFIER) sample.id = in.u64();
  if (type & PERF_SAMPLE_IP) sample.ip = in.u64();
  if (type & PERF_SAMPLE_TID) take_tid(in, sample);
  if (type & PERF_SAMPLE_TIME) sample.time = in.u64();
  if (type & PERF_SAMPLE_ADDR) sample.addr = in.u64();
  take_ids_and_cpu(in, type, sample);
  if (type & PERF_SAMPLE_PERIOD) sample.period = in.u64();
  if (type & PERF_SAMPLE_READ) sample.read = take_read_values(in, attr.read_format);
  if (type & PERF_SAMPLE_CALLCHAIN) sample.callchain = in.words(in.u64());
  if (type & PERF_SAMPLE_RAW) sample.raw = in.take(in.u32());
  if (type & ~kEarlyFields) in = take_late_fields(in, attr, sample);
  sample.unparsed = in.rest().size();
  return in.ok();
}

std::optional<Sample> parse_sample(const perf_event_attr& attr, Record record) {
  Sample sample;
  return parse_sample_into(attr, record, sample) ? std::optional(sample) : std::nullopt;
}

std::optional<Sample> parse_trailer(const perf_event_attr& attr, Record record) {
  const uint64_t type = attr.sample_type;
  const size_t size =
      8 * std::popcount(type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER));
  const std::string_view body = record.body();
  if (!attr.sample_id_all || size > body.size()) return std::nullopt;
  Cursor in(body.substr(body.size() - size));
  Sample sample;
  if (type & PERF_SAMPLE_TID) take_tid(in, sample);
  if (type & PERF_SAMPLE_TIME) sample.time = in.u64();
  take_ids_and_cpu(in, type, sample);
  if (type & PERF_SAMPLE_IDENTIFIER) sample.id = in.u64();
  return sample;
}

std::optional<Marker> parse_marker(const Sample& sample) {
  const bool in_raw = sample.marker_field.empty();
  Cursor in(in_raw ? sample.raw : sample.marker_field);
  Marker marker;
  if (!in_raw) marker.type = in.u64();
  const uint32_t size = in.u32();
  if (in_raw) marker.type = in.u64();
  marker.data = in.take(size);
  marker.padding = in.rest();
  return in.ok() ? std::optional(marker) : std::nullopt;
}

uint64_t lost_count(Record record) {
  const Words body{record.body()};
  return record.header().type == PERF_RECORD_LOST && body.size() >= 2 ? body[1] : 0;
}

}  // namespace perfrecord::core
