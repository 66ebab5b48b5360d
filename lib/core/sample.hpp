// SPDX-License-Identifier: MIT
// Decodes records. Every function checks its bounds, so the bytes may come from anywhere.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "core/ring.hpp"

namespace perfrecord::core {

// 64-bit words that need not be aligned.
struct Words {
  std::string_view bytes;
  [[nodiscard]] size_t size() const { return bytes.size() / 8; }
  uint64_t operator[](size_t index) const {
    uint64_t word;
    memcpy(&word, bytes.data() + index * 8, 8);
    return word;
  }
};

struct Marker {
  uint64_t type = 0;
  std::string_view data;     // a string's NUL included
  std::string_view padding;  // what follows the data in its field
};

// Fields that the event does not sample are 0 or empty. The views borrow from the record.
struct Sample {
  uint64_t id = 0;  // IDENTIFIER or ID
  uint64_t ip = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t time = 0;
  uint64_t addr = 0;
  uint64_t stream_id = 0;
  uint32_t cpu = 0;
  uint64_t period = 0;
  Words read;
  Words callchain;
  std::string_view raw;
  Words regs_user;
  std::string_view stack;  // as much as the kernel could read
  uint64_t stack_room = 0;
  Words regs_intr;
  uint64_t cgroup = 0;
  std::string_view marker_field;  // PERF_SAMPLE_MARKER
  size_t unparsed = 0;            // bytes after the last field that is known here
};

// Nothing if the record is shorter than `attr` says.
std::optional<Sample> parse_sample(const perf_event_attr& attr, Record record);

// The same without a copy. It sets only the fields that the record has.
bool parse_sample_into(const perf_event_attr& attr, Record record, Sample& sample);

// The sample_id_all trailer of any other kernel record.
std::optional<Sample> parse_trailer(const perf_event_attr& attr, Record record);

// The marker in a listener's sample, in either layout. Nothing if it has none or a malformed one.
std::optional<Marker> parse_marker(const Sample& sample);

// The count in a PERF_RECORD_LOST, and 0 for anything else.
uint64_t lost_count(Record record);

}  // namespace perfrecord::core
