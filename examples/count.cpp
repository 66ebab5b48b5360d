// SPDX-License-Identifier: MIT
// Counts an event over a loop, and says how the counter was read. Usage: count [EVENT]
#include <perf_counter.h>

#include <iostream>

int main(int argc, char** argv) try {
  const char* const event = argc > 1 ? argv[1] : "cycles";
  const perfrecord::Counter counter(event);

  const auto before = counter.read();
  for (volatile int i = 0; i < 1'000'000;) i = i + 1;
  const auto after = counter.read();

  std::cout << after[0] - before[0] << ' ' << event << " by " << after.method() << ": "
            << after.reason() << '\n';
} catch (const std::system_error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
