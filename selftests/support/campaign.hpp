// SPDX-License-Identifier: GPL-2.0
// What the long, seeded runs have in common.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace support {

// A number from the environment, or `otherwise` if it is unset or empty. Exits if it is no number.
uint64_t setting(const char* name, uint64_t otherwise, uint64_t most = UINT32_MAX);

// SEED, or a random one.
uint32_t seed_setting();

// Choices from a source of random words, such as std::mt19937. The standard's distributions are
// not used, since they may differ between libraries and a seed must mean the same everywhere.
template <typename Source>
class Dice {
 public:
  explicit Dice(const Source& source) : source_(source) {}

  uint32_t word() { return static_cast<uint32_t>(source_()); }
  uint32_t below(uint64_t bound) { return word() % bound; }
  bool one_in(uint32_t count) { return below(count) == 0; }
  template <typename T>
  T of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <typename Choices>
  auto& among(Choices&& choices) {
    return choices[below(std::size(choices))];
  }

 private:
  Source source_;
};

}  // namespace support
