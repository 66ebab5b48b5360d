// SPDX-License-Identifier: GPL-2.0
// The options of the subcommands that read a recording.
#include "marker/analysis.hpp"
#include "marker/command_line.hpp"

namespace marker_tool {
namespace {

class AnalysisCommands {
 public:
  explicit AnalysisCommands(CommandLine& line) : line_(line) {
    add_report();
    add_slice();
    add_export();
  }

 private:
  void add_span_options(CLI::App* app) {
    auto* const from =
        app->add_option("--from", between_.from, "Begin a span at each log line with this text");
    auto* const to = app->add_option("--to", between_.to, "End it at the next line with this text");
    from->needs(to);
    to->needs(from);
    app->add_option("--scope", scope_,
                    "Whose samples are inside a span (default thread; process with --from)")
        ->check(CLI::IsMember({"thread", "process", "all"}));
  }

  [[nodiscard]] SpanOptions span_options() const {
    SpanOptions options;
    if (line_.chosen()->count("--from")) options.between = between_;
    if (scope_ == "all") options.scope = SpanScope::kAll;
    if (scope_ == "process" || (scope_.empty() && options.between)) {
      options.scope = SpanScope::kProcess;
    }
    return options;
  }

  void add_report() {
    CLI::App* const app =
        line_.add("report", "Show each span's times and hottest functions", [this] {
          report_.spans = span_options();
          return report(report_);
        });
    add_input(app, report_.input);
    add_span_options(app);
    add_number<size_t>(app, "--top", report_.top, 0, "Functions to show for each span (default 5)");
    app->add_flag("--json", report_.json, "Print JSON");
  }

  void add_slice() {
    CLI::App* const app = line_.add("slice", "Keep only the samples inside some spans", [this] {
      slice_.spans = span_options();
      if (slice_.names.empty() != slice_.spans.between.has_value()) {
        throw CLI::ValidationError("give either --span NAME, or --from TEXT --to TEXT");
      }
      return slice(slice_);
    });
    add_input(app, slice_.input);
    app->add_option("-o,--output", slice_.output, "The new perf.data")
        ->required()
        ->type_name("FILE");
    add_each(app, "-s,--span", "NAME", "Keep the spans of this name",
             [this](const std::string& name) { slice_.names.push_back(name); });
    add_span_options(app);
    app->add_flag("--no-markers", slice_.drop_markers, "Leave the markers themselves out");
  }

  void add_export() {
    CLI::App* const app = line_.add("export", "Write a timeline for Perfetto or speedscope",
                                    [this] { return export_trace(export_); });
    add_input(app, export_.input);
    app->add_option("-o,--output", export_.output, "The Trace Event JSON (default standard output)")
        ->type_name("FILE");
    add_decoders(app, export_.decoders);
  }

  CommandLine& line_;
  Between between_;
  std::string scope_;
  ReportOptions report_;
  SliceOptions slice_;
  ExportOptions export_;
};

}  // namespace

void add_analysis_commands(CommandLine& line) {
  static AnalysisCommands commands(line);
}

}  // namespace marker_tool
