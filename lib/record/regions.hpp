// SPDX-License-Identifier: MIT
// When a recording was on.
//
// The events themselves stay enabled, and what they sample between regions is dropped. ENABLE would
// not do: inherit_event() reads the state of the parent thread's event before it takes the lock
// that ENABLE holds. So a thread that is being born stays off, and perf's context swap then hands
// its events to the thread that made it. Any later ENABLE has the same race.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

#include "record/timebase.hpp"

namespace perfrecord::record {

class Regions {
 public:
  // Starts or stops, in turn. Any thread may call this; the rest is for the recorder's.
  void toggle() {
    const std::lock_guard lock(mutex_);
    fresh_.push_back(perf_time());
  }

  // Takes in the toggles so far, and calls visit(time, started) for each.
  template <typename Visit>
  void update(Visit&& visit) {
    // A sample is in its ring long before this has passed.
    constexpr uint64_t kMemory = 1'000'000'000;
    while (edges_.size() >= 2 && edges_[1] + kMemory < updated_) {
      forgotten_ = edges_[1];
      edges_.erase(edges_.begin(), edges_.begin() + 2);
    }
    const size_t known = edges_.size();
    {
      const std::lock_guard lock(mutex_);
      edges_.insert(edges_.end(), fresh_.begin(), fresh_.end());
      fresh_.clear();
    }
    updated_ = perf_time();
    for (size_t i = known; i < edges_.size(); ++i) visit(edges_[i], i % 2 == 0);
  }

  [[nodiscard]] bool is_on() const { return edges_.size() % 2; }

  // True if a region has any of the time from `first` to `last`, or may have had.
  [[nodiscard]] bool overlaps(uint64_t first, uint64_t last) const {
    const auto next = std::upper_bound(edges_.begin(), edges_.end(), first);
    return (next - edges_.begin()) % 2 || (next != edges_.end() && *next <= last) ||
           (first < forgotten_ && first != last);
  }

 private:
  std::mutex mutex_;
  std::vector<uint64_t> fresh_;
  std::deque<uint64_t> edges_;  // starts and stops in turn
  uint64_t updated_ = 0;
  uint64_t forgotten_ = 0;
};

}  // namespace perfrecord::record
