// SPDX-License-Identifier: GPL-2.0
// What the recorder's tests share: work whose samples can be counted exactly, and a strict parser
// of the file that results.
#pragma once

#include <perf_record.h>

#include <optional>
#include <string>
#include <vector>

#include "core/sample.hpp"
#include "harness/harness.hpp"

namespace library {

// Each faults on `pages` new pages, from an instruction of its own.
enum class Site { kInside, kOutside };
void fault(Site site, size_t pages);
std::optional<Site> site_of(const perfrecord::core::Sample& sample);

// Records each page fault into perf.data, in rings that no test fills by accident.
perf_record_options fault_options();

// Skips where this user may not use perf.
void require_perf();
// Fails the test with the library's message.
perf_record* must_init(const perf_record_options& options = fault_options());
perf_record_stats stats_of(perf_record* record);

// Runs a command that must succeed, and returns its output.
std::string output_of(const std::string& command);

// Fails the test unless every part of the file is whole and every sample has an event.
class Recorded {
 public:
  struct Sample : perfrecord::core::Sample {
    size_t event;
  };

  explicit Recorded(const std::string& path = "perf.data");
  Recorded(const Recorded&) = delete;

  // The samples from `site`, of one thread or of all.
  [[nodiscard]] size_t faults(Site site, pid_t tid = 0) const;

  // The samples of the last event, in time order.
  [[nodiscard]] std::vector<Sample> markers() const;

  std::vector<perf_event_attr> attrs;
  std::vector<Sample> samples;
  std::vector<std::string> mappings;
  std::vector<std::pair<unsigned, std::string_view>> features;
  uint64_t lost = 0;
  size_t rounds = 0;

 private:
  std::string bytes_;
};

}  // namespace library
