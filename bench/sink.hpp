// SPDX-License-Identifier: GPL-2.0
// What rows send, and the rings in which they look for it.
#pragma once

#include <string>
#include <string_view>

#include "core/event.hpp"
#include "core/ring.hpp"
#include "core/sample.hpp"
#include "measure.hpp"

namespace bench {

constexpr size_t kPayloadSize = 16;
constexpr size_t kSweptSizes[] = {0, 16, 64, 256, 1024, 4096, 16384};
constexpr uint64_t kMarkerType = 1;
constexpr uint64_t kSampleType = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

// Text whose first byte occurs only once, so that copies of it can be counted in any format.
std::string_view payload(size_t size = kPayloadSize);
size_t count_copies(std::string_view bytes, std::string_view text);

// Fewer calls a batch for larger payloads.
size_t batch_for(size_t payload_size);

// A perf event and its ring.
class Sink {
 public:
  using Accept = std::function<bool(const core::Sample&)>;

  // `pages` is 0 for room for a batch of `payload_size`.
  Sink(core::Event event, size_t payload_size, size_t pages = 0);

  [[nodiscard]] const core::Event& event() const { return event_; }
  [[nodiscard]] int fd() const { return event_.fd(); }

  // Empties the ring. Throws if a sample is malformed.
  void read(const std::function<void(const core::Sample&)>& visit);
  // The same, but throws unless it held `count` samples that `accept` likes, and no others.
  void expect(size_t count, const Accept& accept);
  void expect_markers(size_t count, uint64_t type, std::string_view data);

 private:
  core::Event event_;
  core::Ring ring_;
};

// The attributes of a marker listener. Calls require().
perf_event_attr listener(uint64_t sample_type = kSampleType);

// The same for any other event, with every occurrence sampled.
perf_event_attr sampler(uint32_t type, uint64_t config, uint64_t sample_type = kSampleType);

}  // namespace bench
