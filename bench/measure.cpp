// SPDX-License-Identifier: GPL-2.0
#include "measure.hpp"

#include <benchmark/benchmark.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include "core/event.hpp"
#include "machine.hpp"

namespace bench {
namespace {

struct Row {
  std::string name;
  std::function<Metrics()> measure;
};

std::multimap<Stage, Row>& rows() {
  static std::multimap<Stage, Row> all;
  return all;
}

bool failed = false;

double percentile(std::vector<double>& values, double fraction) {
  const auto nth = values.begin() + static_cast<ptrdiff_t>(fraction * values.size());
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

// One source of a metric, and what it advanced by in each timed region.
struct Gauge {
  std::string metric;
  std::function<double()> read;
  std::vector<double> batches = {};
  std::vector<double> empty = {};  // the cost of measuring
};

// The clock comes last, so that it is read closest to the work.
std::vector<Gauge> open_gauges() {
  std::vector<Gauge> gauges;
  const auto count = [&](const char* metric, uint64_t config) {
    perf_event_attr attr{};
    attr.size = sizeof attr;
    attr.type = PERF_TYPE_HARDWARE;
    attr.config = config;
    attr.pinned = 1;
    try {
      const auto event = std::make_shared<core::Event>(attr);
      gauges.push_back({metric, [event] { return static_cast<double>(event->count().value); }});
    } catch (const core::Error&) {
      if (options.cycles) throw Skip("--cycles needs a PMU, and leave to count in the kernel");
    }
  };
  if (options.cycles || !emulated()) {
    count("cycles", PERF_COUNT_HW_CPU_CYCLES);
    count("pmu_instructions", PERF_COUNT_HW_INSTRUCTIONS);
  }
  gauges.push_back({clock_metric(), now});
  return gauges;
}

void time_calls(Work& work, size_t calls, std::vector<Gauge>& gauges) {
  std::vector<double> values(gauges.size());
  for (size_t i = 0; i < gauges.size(); ++i) values[i] = gauges[i].read();
  work.repeat(calls);
  for (size_t i = gauges.size(); i--;) values[i] = gauges[i].read() - values[i];
  for (size_t i = 0; i < gauges.size(); ++i) {
    (calls ? gauges[i].batches : gauges[i].empty).push_back(values[i]);
  }
}

void warm_up(Work& work) {
  work.prepare(work.batch);
  work.repeat(work.batch);
  work.check(work.batch);
}

// bench/breakdown steps from each of these rare system calls to the next. The first stretch makes
// no call, so that it can be subtracted from the second.
Metrics stage_for_debugger(Work& work) {
  const auto signal_debugger = [] { syscall(SYS_sched_rr_get_interval, -1, nullptr); };
  warm_up(work);
  work.prepare(work.grain);
  signal_debugger();
  work.repeat(0);
  signal_debugger();
  work.repeat(work.grain);
  signal_debugger();
  work.check(work.grain);
  work.finish(work.batch + work.grain);
  return {{"stepped", work.grain}};
}

void run_row(benchmark::State& state, const Row& row) {
  try {
    for ([[maybe_unused]] auto iteration : state) {
      const Metrics metrics = row.measure();
      state.counters.insert(metrics.begin(), metrics.end());
      if (const auto cost = metrics.find(clock_metric()); cost != metrics.end()) {
        state.SetIterationTime(cost->second * 1e-9);
      }
    }
  } catch (const Skip& skip) {
    state.SkipWithError(core::strf("skipped: %s", skip.what()).c_str());
  } catch (const std::exception& error) {
    failed = true;
    state.SkipWithError(core::strf("failed: %s", error.what()).c_str());
  }
}

}  // namespace

void require(bool met, const std::string& reason) {
  if (met) return;
  if (options.strict) throw std::runtime_error(reason);
  throw Skip(reason);
}

void expect_count(const char* what, size_t got, size_t expected) {
  if (got != expected) {
    throw std::runtime_error(core::strf("%s: %zu instead of %zu", what, got, expected));
  }
}

double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return static_cast<double>(time.tv_sec * 1'000'000'000LL + time.tv_nsec);
}

std::string clock_metric() {
  return counts_instructions() ? "instructions" : "ns";
}

Metrics measure_cost(Work& work) {
  if (options.step) return stage_for_debugger(work);
  const size_t batches = counts_instructions() ? 11 : emulated() ? 41 : 201;
  std::vector<Gauge> gauges = open_gauges();
  warm_up(work);
  for (size_t i = 0; i < batches; ++i) {
    work.prepare(work.batch);
    time_calls(work, 0, gauges);
    time_calls(work, work.batch, gauges);
    work.check(work.batch);
  }
  work.finish((batches + 1) * work.batch);

  Metrics metrics;
  for (Gauge& gauge : gauges) {
    const double cost = percentile(gauge.batches, 0.5) - percentile(gauge.empty, 0.5);
    metrics[gauge.metric] = std::max(cost, 0.0) / work.batch;
  }
  return metrics;
}

Metrics measure_latency(Work& work) {
  constexpr size_t kCalls = 20'000;  // leaves 20 above the highest percentile
  const auto time = [&](size_t calls) {
    const double start = now();
    work.repeat(calls);
    return now() - start;
  };
  std::vector<double> times;
  std::vector<double> empty;
  times.reserve(kCalls + work.batch);
  warm_up(work);
  while (times.size() < kCalls) {
    work.prepare(work.batch);
    for (size_t i = 0; i < work.batch; ++i) times.push_back(time(1));
    empty.push_back(time(0));
    work.check(work.batch);
  }
  work.finish(times.size() + work.batch);

  const double overhead = percentile(empty, 0.5);
  const auto at = [&](double fraction) { return percentile(times, fraction) - overhead; };
  const std::string unit = clock_metric();
  return {{unit + "_p50", at(0.5)}, {unit + "_p99", at(0.99)}, {unit + "_p999", at(0.999)}};
}

void add_row(Stage stage, const std::string& name, std::function<Metrics()> measure) {
  rows().emplace(stage, Row{name, std::move(measure)});
}

void add_cost_row(Stage stage, const std::string& name, const MakeWork& make) {
  add_row(stage, name, [make] { return measure_cost(*make()); });
}

void add_latency_row(const std::string& name, const MakeWork& make) {
  add_row(Stage::kSweeps, "sweep/latency/" + name, [make] { return measure_latency(*make()); });
}

void register_rows() {
  // A row times its own batches, because the library's timers cannot be paused cheaply.
  for (const auto& [stage, row] : rows()) {
    benchmark::RegisterBenchmark(row.name.c_str(), run_row, row)->Iterations(1)->UseManualTime();
  }
}

bool any_row_failed() {
  return failed;
}

}  // namespace bench
