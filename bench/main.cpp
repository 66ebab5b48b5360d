// SPDX-License-Identifier: GPL-2.0
// perf-bench: Google Benchmark's command line, with one line of output a row.
#include <benchmark/benchmark.h>

#include <bit>
#include <charconv>
#include <cstdio>
#include <string_view>

#include "core/text.hpp"
#include "machine.hpp"
#include "measure.hpp"

namespace bench {
namespace {

// Google Benchmark 1.8 renamed the member.
template <typename Run>
std::string why_not_run(const Run& run) {
  if constexpr (requires { run.skip_message; }) {
    return run.skip_message;
  } else {
    return run.error_message;
  }
}

class LineReporter : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context&) override {
    auto machine = describe_machine();
    printf("Linux %s (%s) on %s, accelerator %s; cost per call:\n", machine["kernel"].c_str(),
           machine["series"].c_str(), machine["arch"].c_str(), machine["accelerator"].c_str());
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const std::string suffix = run.aggregate_name.empty() ? "" : " " + run.aggregate_name;
      printf("%-40s", (run.run_name.function_name + suffix).c_str());
      for (const auto& [metric, counter] : run.counters) {
        printf(" %10.1f %s", counter.value, metric.c_str());
      }
      printf("%s\n", core::escape(why_not_run(run)).c_str());
    }
    fflush(stdout);
  }
};

void print_help() {
  puts(
      "Measures markers and their peers. By default it runs every row outside sweep/.\n"
      "  --benchmark_filter=REGEX  only the rows that match; `all` adds the sweeps\n"
      "  --benchmark_list_tests    name the rows\n"
      "  --benchmark_out=FILE      also write JSON, for perf-bench-report\n"
      "  --strict                  fail a row that lacks a kernel feature, instead of skipping it\n"
      "  --cycles                  count with the PMU even under emulation\n"
      "  --step                    make one call for `make bench-breakdown` to step through\n"
      "  --ring-pages=N            the size of each perf ring, a power of two\n"
      "Google Benchmark's other options work too.");
}

void parse_option(std::string_view option) {
  constexpr std::string_view kRingPages = "--ring-pages=";
  if (option == "--strict") {
    options.strict = true;
  } else if (option == "--cycles") {
    options.cycles = true;
  } else if (option == "--step") {
    options.step = true;
  } else if (option.starts_with(kRingPages)) {
    const char* const end =
        std::from_chars(option.data() + kRingPages.size(), option.end(), options.ring_pages).ptr;
    if (end != option.end() || !std::has_single_bit(options.ring_pages) ||
        options.ring_pages > 65536) {
      throw std::runtime_error("--ring-pages takes a power of two from 1 to 65536");
    }
  } else {
    throw std::runtime_error("unknown option " + std::string(option) + "; try --help");
  }
}

bool has_option(int argc, char** argv, std::string_view prefix) {
  for (int i = 1; i < argc; ++i) {
    if (std::string_view(argv[i]).starts_with(prefix)) return true;
  }
  return false;
}

// Google Benchmark appends its settings to a row's name, past which `$` would never match.
std::string row_filter(const std::string& given) {
  if (given.empty()) return "-^sweep/";
  std::string filter;
  for (const char letter : given) filter += letter == '$' ? "/iterations:" : std::string(1, letter);
  return filter;
}

int run(int argc, char** argv) {
  const bool saves = has_option(argc, argv, "--benchmark_out=");
  const bool formats = has_option(argc, argv, "--benchmark_format=");
  benchmark::Initialize(&argc, argv, print_help);
  for (int i = 1; i < argc; ++i) parse_option(argv[i]);
  benchmark::SetBenchmarkFilter(row_filter(benchmark::GetBenchmarkFilter()));

  pin_to(cpus().front());
  if (counts_instructions()) check_instruction_clock();
  if (saves || formats) {
    auto context = describe_machine();
    context["config"] = describe_config();
    for (const auto& [key, value] : context) benchmark::AddCustomContext(key, core::escape(value));
  }

  register_rows();
  LineReporter reporter;
  if (!benchmark::RunSpecifiedBenchmarks(formats ? nullptr : &reporter)) {
    throw std::runtime_error("no row matches; see --benchmark_list_tests --benchmark_filter=all");
  }
  return any_row_failed();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run(argc, argv);
  } catch (const std::exception& error) {
    fprintf(stderr, "perf-bench: %s\n", perfrecord::core::escape(error.what()).c_str());
    return 2;
  }
}
