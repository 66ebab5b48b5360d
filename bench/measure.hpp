// SPDX-License-Identifier: GPL-2.0
// How a row of the benchmark is declared and measured.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "core/sys.hpp"

namespace bench {

namespace core = perfrecord::core;

// The hardware cannot run this row. Any other exception fails it.
struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Skips for want of a kernel feature or a privilege, but fails under --strict.
void require(bool met, const std::string& reason);

// Fails the row unless `got` is `expected`.
void expect_count(const char* what, size_t got, size_t expected);

struct Options {
  bool strict = false;
  bool cycles = false;    // count with the PMU even under emulation
  bool step = false;      // for bench/breakdown
  size_t ring_pages = 0;  // 0: enough for a batch
};
inline Options options;

// Makes a number of calls, or throws.
using Repeat = std::function<void(size_t calls)>;

// The loop of every row, so that all pay the same for it. `call` returns 0 or -errno.
template <typename Call>
Repeat loop(Call call) {
  return [call](size_t calls) {
    const Call in_registers = call;
    for (; calls; --calls) {
      if (const int result = in_registers()) [[unlikely]] {
        core::throw_errno("the measured call failed", -result);
      }
    }
  };
}

// What a row measures. Only repeat() is timed.
struct Work {
  virtual ~Work() = default;
  virtual void prepare(size_t /*calls*/) {}
  // Throws unless all the calls since the last check had their effect.
  virtual void check(size_t /*calls*/) {}
  // The same for all calls, where the effect cannot be seen sooner.
  virtual void finish(size_t /*calls*/) {}

  Repeat repeat;
  // Short enough that most batches see no timer tick under --icount.
  size_t batch = 256;
  // The fewest calls that repeat() can make.
  size_t grain = 1;
};

using MakeWork = std::function<std::unique_ptr<Work>()>;
// By name: "instructions", "ns", "cycles" and so on.
using Metrics = std::map<std::string, double>;

// The cost of one call in the median batch.
Metrics measure_cost(Work& work);
// Percentiles of single calls.
Metrics measure_latency(Work& work);

// Nanoseconds, which under --icount are instructions; clock_metric() says which.
double now();
std::string clock_metric();

// Rows run in the order of their stages, and within one as they were added.
// Once a process has had a second thread, glibc's write() is dearer for good.
enum class Stage { kFromBoot, kUntouched, kMarkers, kPeers, kSweeps, kThreaded };
void add_row(Stage stage, const std::string& name, std::function<Metrics()> measure);
void add_cost_row(Stage stage, const std::string& name, const MakeWork& make);
void add_latency_row(const std::string& name, const MakeWork& make);

// Hands the rows to Google Benchmark, once all are added.
void register_rows();
bool any_row_failed();

// Runs `add` before main(), so that a program has the rows of the files that it links.
struct AddRows {
  explicit AddRows(void (*add)()) { add(); }
};

}  // namespace bench
