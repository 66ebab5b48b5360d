// SPDX-License-Identifier: GPL-2.0
// Makes up recordings with known times. It does not use the library's writer, so that it can store
// them in every way that some perf does.
#pragma once

#include <perf_marker_abi.h>
#include <zstd.h>

#include <string>
#include <vector>

#include "data/bytes.hpp"
#include "data/format.hpp"
#include "send/encoding.hpp"

namespace testdata {

using perfrecord::data::bytes_of;
using perfrecord::data::padded;

template <typename... T>
std::string pack(const T&... values) {
  std::string bytes;
  (bytes.append(bytes_of(values)), ...);
  return bytes;
}

inline std::string record(uint32_t type, const std::string& body, uint16_t misc = 0) {
  return pack(type, misc, static_cast<uint16_t>(8 + body.size())) + body;
}

struct Storage {
  bool pipe = false;
  uint32_t compressed_as = 0;  // the record type, 81 or 83
  uint32_t attr_size = 128;
  bool software_event = false;  // rather than the marker PMU
  bool marker_field = false;    // rather than RAW
};

struct Who {
  uint32_t pid = 10;
  uint32_t tid = pid;
};

// Two events with different sample types: a listener and "cpu-clock".
class Builder {
 public:
  explicit Builder(const Storage& storage = {}) : storage_(storage) {}

  std::string records;

  void marker(uint64_t time, uint64_t type, std::string_view payload, Who who = {}) {
    const auto size = static_cast<uint32_t>(payload.size());
    std::string field = storage_.marker_field ? pack(type, size) : pack(0U, size, type);
    field.append(payload);
    field.append(-field.size() % 8, '\0');
    if (!storage_.marker_field) field.replace(0, 4, pack(static_cast<uint32_t>(field.size() - 4)));
    records += record(PERF_RECORD_SAMPLE, pack(kListenerId, who, time) + field);
  }
  void say(uint64_t time, const std::string& text, Who who = {}) {
    marker(time, 0, text + '\0', who);
  }
  void send(uint64_t time, const perfrecord::marker::Payload& payload, Who who = {}) {
    marker(time, payload.type(), payload.bytes(), who);
  }
  void begin(uint64_t time, uint64_t id, std::string_view name, Who who = {}) {
    send(time, perfrecord::marker::encode_span_begin(id, name), who);
  }
  void end(uint64_t time, uint64_t id, Who who = {}) {
    send(time, perfrecord::marker::encode_span_end(id), who);
  }
  void span(uint64_t from, uint64_t to, std::string_view name, Who who = {}) {
    begin(from, ++last_id_, name, who);
    end(to, last_id_, who);
  }

  void sample(uint64_t time, uint64_t ip = 0x1000, Who who = {}, uint64_t period = 1) {
    records +=
        record(PERF_RECORD_SAMPLE, pack(kClockId, ip, who, time, period), PERF_RECORD_MISC_USER);
  }
  void comm(uint64_t time, std::string_view name, Who who = {}) {
    side_band(PERF_RECORD_COMM, pack(who) + padded(name), time, who);
  }
  void fork(uint64_t time, Who parent, Who child) {
    side_band(PERF_RECORD_FORK, pack(child.pid, parent.pid, child.tid, parent.tid, time), time,
              parent);
  }
  void map(uint64_t time, uint64_t start, uint64_t size, uint64_t offset, std::string_view path) {
    side_band(PERF_RECORD_MMAP, pack(Who{}, start, size, offset) + padded(path), time, {});
  }
  void lost(uint64_t time, uint64_t count) {
    side_band(PERF_RECORD_LOST, pack(kListenerId, count), time, {});
  }
  void round() { records += record(68, ""); }

  // All that comes before the records in pipe mode.
  [[nodiscard]] std::string pipe_start() const {
    std::string bytes = "PERFILE2" + pack(uint64_t{16});
    for (const uint64_t id : {kListenerId, kClockId}) bytes += record(64, attr(id) + pack(id));
    return bytes + record(80, pack(uint64_t{12}) + names()) +
           record(80, pack(uint64_t{16}) + pmus());
  }

  [[nodiscard]] std::string bytes() const {
    namespace format = perfrecord::data::format;
    const std::string data = storage_.compressed_as ? compressed() : records;
    if (storage_.pipe) return pipe_start() + data;
    constexpr uint64_t kIds = sizeof(format::FileHeader), kAttrs = kIds + 16;
    const std::string attrs = attr(kListenerId) + pack(format::Section{kIds, 8}) + attr(kClockId) +
                              pack(format::Section{kIds + 8, 8});
    const format::FileHeader header{format::kMagic,
                                    kIds,
                                    attrs.size() / 2,
                                    {kAttrs, attrs.size()},
                                    {kAttrs + attrs.size(), data.size()},
                                    {},
                                    {1 << 12 | 1 << 16}};
    const format::Section first{header.data.offset + data.size() + 32, names().size()};
    return pack(header, kListenerId, kClockId) + attrs + data +
           pack(first, format::Section{first.offset + first.size, pmus().size()}) + names() +
           pmus();
  }

 private:
  static constexpr uint64_t kListenerId = 101, kClockId = 102;
  static constexpr uint32_t kMarkerPmu = 9;

  static std::string text(std::string_view value) {
    return pack(static_cast<uint32_t>(padded(value).size())) + padded(value);
  }
  static std::string pmus() {
    return pack(2U, 1U) + text("software") + pack(kMarkerPmu) + text("marker");
  }
  [[nodiscard]] std::string names() const {
    return pack(2U, storage_.attr_size) + attr(kListenerId) + pack(1U) + text("marker//") +
           pack(kListenerId) + attr(kClockId) + pack(1U) + text("cpu-clock") + pack(kClockId);
  }

  [[nodiscard]] std::string attr(uint64_t id) const {
    perf_event_attr attr{};
    attr.size = storage_.attr_size;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.sample_period = 1;
    attr.sample_id_all = 1;
    attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    if (id == kClockId) {
      attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD;
    } else {
      attr.sample_type |= storage_.marker_field ? PERF_SAMPLE_MARKER : uint32_t{PERF_SAMPLE_RAW};
      attr.type = storage_.software_event ? attr.type : kMarkerPmu;
      attr.config = storage_.software_event ? PERF_COUNT_SW_USERSPACE_EVENT : 0;
    }
    std::string bytes = pack(attr);
    bytes.resize(storage_.attr_size, '\x5a');
    return bytes;
  }

  void side_band(uint32_t type, const std::string& body, uint64_t time, Who who) {
    records += record(type, body + pack(who, time, kListenerId));
  }

  // One stream, cut at an odd size so that records straddle the pieces.
  [[nodiscard]] std::string compressed() const {
    constexpr size_t kPiece = 61;
    std::string stream(ZSTD_compressBound(records.size()), '\0'), bytes;
    stream.resize(ZSTD_compress(stream.data(), stream.size(), records.data(), records.size(), 1));
    for (size_t at = 0; at < stream.size(); at += kPiece) {
      const std::string piece = stream.substr(at, kPiece);
      bytes += record(storage_.compressed_as,
                      storage_.compressed_as == 81 ? piece : pack(piece.size()) + padded(piece));
    }
    return bytes;
  }

  Storage storage_;
  uint64_t last_id_ = 1000;
};

inline std::vector<Storage> every_storage() {
  return {{},
          {.pipe = true},
          {.compressed_as = 81},
          {.compressed_as = 83},
          {.pipe = true, .compressed_as = 81},
          {.attr_size = PERF_ATTR_SIZE_VER0},
          {.attr_size = 256},
          {.pipe = true, .attr_size = 256},
          {.software_event = true},
          {.marker_field = true}};
}

}  // namespace testdata
