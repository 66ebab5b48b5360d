// SPDX-License-Identifier: GPL-2.0
// A fuzzer's program: a list of steps, and the seed that rebuilds it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

// The words that answer a step's choices, in the order in which it makes them. The first picks
// the operation. Changing one word thus changes one argument, and the call keeps its shape.
using Step = std::array<uint32_t, 32>;

struct Program {
  // Numbers that each end in a dot. The first made a program, and each later one changed it.
  std::string seed;
  std::vector<Step> steps;

  static Program fresh(uint32_t number);
  // Nothing if `seed` is not of that form.
  static std::optional<Program> from_seed(std::string_view seed);
  [[nodiscard]] Program changed(uint32_t number) const;
};

// Makes the program's calls, and fails the test if the kernel's answer breaks the ABI. It leaves
// its process, and the persistent events, in any state. `verbose` prints each step.
void run(const Program& program, bool verbose);

}  // namespace fuzz
