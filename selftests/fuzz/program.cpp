// SPDX-License-Identifier: GPL-2.0
#include "program.hpp"

#include <charconv>
#include <random>

#include "harness/harness.hpp"
#include "support/campaign.hpp"

namespace fuzz {
namespace {

using Dice = support::Dice<std::mt19937>;

constexpr size_t kMostSteps = 80;

Step random_step(Dice& dice) {
  Step step;
  for (uint32_t& word : step) word = dice.word();
  return step;
}

void change_once(std::vector<Step>& steps, Dice& dice) {
  const auto anywhere = [&] { return steps.begin() + dice.below(steps.size()); };
  const uint32_t kind = dice.below(10);
  if (kind < 3 && steps.size() < kMostSteps) {
    const Step step = kind ? random_step(dice) : *anywhere();
    steps.insert(steps.begin() + dice.below(steps.size() + 1), step);
  } else if (kind == 3 && steps.size() > 1) {
    steps.erase(anywhere());
  } else if (kind == 4) {
    const auto first = anywhere();
    std::iter_swap(first, anywhere());
  } else {
    // Most operations make few choices, so the early words matter most.
    Step& step = *anywhere();
    const uint32_t index = 1 + dice.below(dice.one_in(3) ? step.size() - 1 : 6);
    step[index] = dice.word();
  }
}

}  // namespace

Program Program::fresh(uint32_t number) {
  Dice dice{std::mt19937(number)};
  Program program{std::to_string(number) + ".", {}};
  for (size_t left = 10 + dice.below(40); left--;) program.steps.push_back(random_step(dice));
  return program;
}

Program Program::changed(uint32_t number) const {
  Dice dice{std::mt19937(number)};
  Program program{seed + std::to_string(number) + ".", steps};
  for (size_t left = 1 + dice.below(12); left--;) change_once(program.steps, dice);
  return program;
}

std::optional<Program> Program::from_seed(std::string_view seed) {
  std::optional<Program> program;
  for (const char* at = seed.begin(); at != seed.end(); ++at) {
    uint32_t number = 0;
    const auto [stop, error] = std::from_chars(at, seed.end(), number);
    if (error != std::errc() || stop == seed.end() || *stop != '.') return std::nullopt;
    program = program ? program->changed(number) : fresh(number);
    at = stop;
  }
  return program;
}

TEST(a_seed_rebuilds_its_program) {
  const Program program = Program::fresh(1).changed(UINT32_MAX).changed(0);
  CHECK_EQ(program.seed, "1.4294967295.0.");
  CHECK(Program::from_seed(program.seed).value_or(Program{}).steps == program.steps);
  CHECK(program.steps != Program::fresh(1).steps);
  for (const char* bad : {"", ".", "1", "1.2", "1..", "-1.", "1.x.", "4294967296."}) {
    CHECK(!Program::from_seed(bad));
  }
}

}  // namespace fuzz
