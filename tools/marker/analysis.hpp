// SPDX-License-Identifier: GPL-2.0
// The subcommands that read a recording. Each returns the exit status, or throws an Error.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace perfrecord::core {}
namespace perfrecord::data {}

namespace marker_tool {

namespace core = perfrecord::core;
namespace data = perfrecord::data;

using Words = std::vector<std::string>;

// Whose samples count as inside a span. New threads and processes inherit their creator's spans.
enum class SpanScope { kThread, kProcess, kAll };

// Takes the stretches between two log lines as the spans.
struct Between {
  std::string from;
  std::string to;
};

struct SpanOptions {
  std::optional<Between> between;
  SpanScope scope = SpanScope::kThread;
};

struct ReportOptions {
  std::string input = "perf.data";
  SpanOptions spans;
  size_t top = 5;
  bool json = false;
};
int report(const ReportOptions& options);

struct SliceOptions {
  std::string input = "perf.data";
  std::string output;
  Words names;
  SpanOptions spans;
  bool drop_markers = false;
};
int slice(const SliceOptions& options);

struct ExportOptions {
  std::string input = "perf.data";
  std::string output = "-";
  Words decoders;
};
int export_trace(const ExportOptions& options);

}  // namespace marker_tool
