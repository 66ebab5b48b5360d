// SPDX-License-Identifier: GPL-2.0
// What a kernel leaves in a region, in version 1. The offsets are spelled out, so that a change to
// the header file cannot change what is tested.
#pragma once

#include <linux/perf_event.h>

#include <cstring>
#include <string>

namespace testdata {

// One ring of markers, for CPU 3.
class PreviousImage {
 public:
  static constexpr size_t kPage = 4096, kState = 896, kProgress = 1024, kData = 2 * kPage;
  static constexpr size_t kRingSize = 2 * kPage;
  static constexpr uint64_t kId = 77;

  std::string bytes = std::string(kData + kRingSize, '\0');

  PreviousImage() {
    bytes.replace(0, 8, "PERFPREV");
    put<uint32_t>(12, 1);
    put<uint64_t>(16, 808);
    put<uint64_t>(24, bytes.size());
    put<uint64_t>(32, kState);
    put<uint64_t>(40, kPage);
    put<uint32_t>(48, kPage);
    put<uint32_t>(52, kRingSize / kPage);
    put<uint32_t>(56, 1);
    put<uint32_t>(60, 1);
    bytes.replace(92, 5, "6.0.1");
    bytes.replace(160, 6, "marker");
    perf_event_attr attr{};
    attr.type = PERF_TYPE_SOFTWARE;
    attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                       PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW;
    attr.sample_id_all = 1;
    put(288, attr);
    put<uint64_t>(544, 3);
    put(552, kId);
  }

  template <typename T>
  void put(size_t at, const T& value) {
    memcpy(bytes.data() + at, &value, sizeof value);
  }

  // Takes room for a record, and returns where it lies.
  uint64_t claim(size_t size) {
    put(kProgress, head_ -= size);
    return head_;
  }

  // A string marker that is whole but not yet published.
  uint64_t write(const std::string& text) {
    const size_t padded = (text.size() + 8) & ~size_t{7};
    const uint64_t size = 64 + padded;
    const uint64_t words[] = {
        PERF_RECORD_SAMPLE | size << 48,         kId, 5 | 5ULL << 32, ++time_, 3, 1,
        (12 + padded) | (text.size() + 1) << 32, 0};
    std::string record(reinterpret_cast<const char*>(words), sizeof words);
    record.append(text).resize(size);
    const uint64_t at = claim(size);
    for (size_t i = 0; i < size; ++i) bytes[kData + (at + i) % kRingSize] = record[i];
    return at;
  }

  void say(const std::string& text) { put(kPage + 1024, write(text)); }

  void note_nested(size_t depth, uint64_t head, uint64_t tail) {
    put(kProgress + 32 + 16 * depth, head);
    put(kProgress + 40 + 16 * depth, tail);
  }

 private:
  uint64_t head_ = 0;
  uint64_t time_ = 1000;
};

}  // namespace testdata
