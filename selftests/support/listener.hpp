// SPDX-License-Identifier: GPL-2.0
// A listener with a ring, which hands back decoded markers.
#pragma once

#include <climits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/event.hpp"
#include "core/ring.hpp"
#include "core/sample.hpp"
#include "harness/harness.hpp"

namespace support {

using namespace perfrecord::core;
using Texts = std::vector<std::string>;

constexpr uint64_t kPlain = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

// A marker sample that owns its bytes.
struct Heard : Sample, Marker {
  std::shared_ptr<const std::string> bytes;  // the whole record
  uint16_t misc = 0;
  // The data without the NUL that ends a string.
  [[nodiscard]] std::string text() const;
  // Whether it has a call chain, registers or a stack.
  [[nodiscard]] bool has_state() const;
};

// Fails the test unless `record` is a well-formed marker with zeroed padding.
Heard decode(const perf_event_attr& attr, Record record);
Texts texts_of(const std::vector<Heard>& markers);

// Skips, or fails under --strict, on a kernel without markers.
void require_markers();

// listener_attr() after require_markers().
perf_event_attr marker_attr(uint64_t sample_type = kPlain);
// The same, inherited by new threads and processes. Such an event needs a CPU to be mapped.
perf_event_attr inherited_attr(uint64_t sample_type = kPlain);
// Samples the IP, the CPU, CLOCK_MONOTONIC and the sender's state. Its one register is the IP.
perf_event_attr stateful_attr(uint64_t layout = PERF_SAMPLE_RAW);
// A software event that is not a listener.
perf_event_attr software_attr(uint64_t config = PERF_COUNT_SW_DUMMY);

// The errno with which perf_event_open() refuses, or 0.
int open_error(const perf_event_attr& attr, const Scope& scope = {});

// What poll() reports at once.
int poll_now(int fd);

// `size` bytes that vary with the position and with `seed`; none is 0.
std::string pattern(size_t size, unsigned seed = 0);

template <typename T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

class Listener : public Event {
 public:
  static constexpr size_t kPages = 16;

  // With no pages it has no ring.
  explicit Listener(const perf_event_attr& attr = marker_attr(), const Scope& scope = {},
                    size_t pages = kPages);

  Ring& ring();
  void unmap() { ring_.reset(); }
  // The kernel's tuned path leaves a listener with an overflow limit to the general one.
  void use_general_path() const { control(PERF_EVENT_IOC_REFRESH, INT32_MAX); }

  // These consume what the ring holds, and pass over records that are not samples.
  std::vector<Heard> take();
  Texts texts() { return texts_of(take()); }
  Heard one();  // fails unless there is exactly one marker

  // The sum of the PERF_RECORD_LOST records consumed so far.
  [[nodiscard]] uint64_t reported_lost() const { return reported_lost_; }

 private:
  std::optional<Ring> ring_;
  uint64_t reported_lost_ = 0;
};

}  // namespace support
