// SPDX-License-Identifier: GPL-2.0
// perf-bench-workload [FILE]: runs a fixed loop and prints its nanoseconds. Given a file, it
// profiles the loop into it with the library.
#include <perf_record.h>

#include <chrono>
#include <cstdio>
#include <optional>

int main(int argc, char** argv) try {
  using Clock = std::chrono::steady_clock;
  std::optional<perfrecord::Recorder> recorder;
  if (argc > 1) {
    perf_record_options options{};
    options.output = argv[1];
    options.events = "cpu-clock";
    options.freq = 4000;
    recorder.emplace(options).start();
  }

  const Clock::time_point start = Clock::now();
  for (long round = 100'000'000; round; --round) asm volatile("");
  const std::chrono::nanoseconds took = Clock::now() - start;

  if (recorder) recorder->finish();
  printf("%lld\n", static_cast<long long>(took.count()));
} catch (const std::exception& error) {
  fprintf(stderr, "perf-bench-workload: %s\n", error.what());
  return 1;
}
