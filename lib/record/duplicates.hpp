// SPDX-License-Identifier: MIT
// A thread that is born while events are being attached may inherit some and be given them again.
// The kernel cannot be asked which, so it gets all of them, and the doubled samples are dropped.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

namespace perfrecord::record {

// For one ring, whose samples come in time order.
class DuplicateFilter {
 public:
  // True for the samples of just one of the descriptors, told apart by `id`, through which
  // `event` watches thread `tid`.
  bool accept(uint32_t tid, size_t event, uint64_t id, uint64_t time) {
    if (time > swept_ + kMemory) {
      std::erase_if(chosen_, [&](auto& entry) { return time > entry.second.time + kMemory; });
      swept_ = time;
    }
    const auto [entry, is_new] = chosen_.try_emplace({tid, event}, Choice{id, time});
    Choice& choice = entry->second;
    // For a page fault and its like the kernel prepares one sample, id included, for all events.
    if (!is_new && (choice.id != id || choice.time == time)) return false;
    choice.time = time;
    return true;
  }

  [[nodiscard]] size_t size() const { return chosen_.size(); }

 private:
  // A quiet thread is forgotten, which bounds the memory and copes with a tid's next owner.
  static constexpr uint64_t kMemory = 1'000'000'000;

  struct Choice {
    uint64_t id;
    uint64_t time;
  };

  std::map<std::pair<uint32_t, size_t>, Choice> chosen_;
  uint64_t swept_ = 0;
};

}  // namespace perfrecord::record
