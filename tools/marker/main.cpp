// SPDX-License-Identifier: GPL-2.0
// perf-marker's command line.
#include <perf_marker.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "common/tool.hpp"
#include "marker/commands.hpp"

namespace marker_tool {
namespace {

// CLI11 would take "010" as octal and wrap "-1".
uint64_t parse_number(const std::string& option, std::string_view text, uint64_t lowest = 0,
                      uint64_t highest = UINT64_MAX) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const char* const end = text.data() + text.size();
  uint64_t number = 0;
  const auto result = std::from_chars(text.data() + (hex ? 2 : 0), end, number, hex ? 16 : 10);
  if (result.ec != std::errc() || result.ptr != end || number < lowest || number > highest) {
    throw CLI::ValidationError(option, "'" + std::string(text) + "' is not a number from " +
                                           std::to_string(lowest) + " to " +
                                           std::to_string(highest) + " (decimal, or hex with 0x)");
  }
  return number;
}

template <typename T>
CLI::Option* add_number(CLI::App* app, const std::string& name, T& value, T lowest,
                        const std::string& help) {
  const std::string shown = name.substr(name.find("--"));
  const auto store = [&value, lowest, shown](const std::string& text) {
    value = parse_number(shown, text, lowest, std::numeric_limits<T>::max());
  };
  return app->add_option_function<std::string>(name, store, help)->type_name("N");
}

// An option that can be repeated, with one value each time.
CLI::Option* add_each(CLI::App* app, const std::string& name, const std::string& value,
                      const std::string& help,
                      const std::function<void(const std::string&)>& take) {
  const auto store = [take](const Words& words) {
    std::for_each(words.begin(), words.end(), take);
  };
  return app->add_option_function<Words>(name, store, help + " (repeatable)")
      ->type_name(value)
      ->allow_extra_args(false);
}

void add_filter(std::vector<TypeFilter>& filters, const std::string& text) {
  if (text == "string") return filters.push_back({PERF_MARKER_TYPE_STRING});
  if (text == "value") return filters.push_back({PERF_MARKER_TYPE_VALUE});
  if (text == "span") return filters.push_back({PERF_MARKER_TYPE_SPAN_BEGIN, ~1ULL});
  const size_t slash = text.find('/');
  TypeFilter filter{parse_number("--type", text.substr(0, slash))};
  if (slash != std::string::npos) filter.mask = parse_number("--type", text.substr(slash + 1), 1);
  if (filter.type & ~filter.mask) {
    throw CLI::ValidationError("--type", text + " has bits outside its mask, so nothing matches");
  }
  filters.push_back(filter);
}

void add_input(CLI::App* app, std::string& input) {
  app->add_option("-i,--input", input, "The recording (default perf.data); - is standard input")
      ->type_name("FILE");
}

void add_decoders(CLI::App* app, Words& decoders) {
  add_each(app, "--decoder", "FILE.so", "Show binary markers as fields, with this decoder",
           [&](const std::string& path) { decoders.push_back(path); });
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.footer("`perf-marker SUBCOMMAND --help` lists the options. See also perf-marker(1).");
    add_emit();
    add_wrappers();
    add_watch();
    add_report();
    add_slice();
    add_export();
    add("doctor", "Say what this kernel and this user can do", doctor);
  }

  int run(Words words) {
    // What follows "--" is never ours, whatever it looks like.
    const auto dashes = std::find(words.begin(), words.end(), "--");
    if (dashes != words.end()) rest_.assign(dashes + 1, words.end());
    Words reversed(std::make_reverse_iterator(dashes), words.rend());
    try {
      app_.parse(reversed);
      if (app_.get_subcommands().empty()) {
        fputs(app_.help().c_str(), stderr);
        return tools::kUsage;
      }
      return actions_.at(app_.get_subcommands().front())();
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      tools::warn(std::string(error.what()) + "; see perf-marker " +
                  (chosen.empty() ? "" : chosen.front()->get_name() + " ") + "--help");
      return tools::kUsage;
    }
  }

 private:
  CLI::App* add_with_rest(const std::string& name, const std::string& help,
                          std::function<int()> action) {
    CLI::App* const app = app_.add_subcommand(name, help);
    actions_[app] = std::move(action);
    return app;
  }

  CLI::App* add(const std::string& name, const std::string& help,
                const std::function<int()>& action) {
    return add_with_rest(name, help, [this, name, action] {
      if (!rest_.empty()) throw CLI::ValidationError(name + " runs no command");
      return action();
    });
  }

  const Words& command() {
    if (rest_.empty()) throw CLI::ValidationError("name a command to run, after --");
    return rest_;
  }

  void add_emit() {
    CLI::App* const app = add_with_rest("emit", "Send a marker, or one for each line", [this] {
      emit_.text = app_.get_subcommand("emit")->remaining();
      for (const std::string& word : emit_.text) {
        if (word.starts_with('-')) {
          throw CLI::ValidationError(word + " is not an option; to send it, put -- before it");
        }
      }
      emit_.text.insert(emit_.text.end(), rest_.begin(), rest_.end());
      if (!emit_.text.empty() && emit_.file != "-") {
        throw CLI::ValidationError("give either TEXT or --file");
      }
      return emit(emit_);
    });
    // As a positional list, CLI11 would split a text such as "[a,b]".
    app->allow_extras();
    app->footer("Other words are the marker's text. Example: perf marker emit cache is warm");
    add_number<uint64_t>(app, "-t,--type", emit_.type, 0,
                         "Send all the input as one marker of this type; 0 means lines of text");
    app->add_option("-f,--file", emit_.file, "Read this, not standard input")->type_name("FILE");
  }

  void add_wrappers() {
    CLI::App* const app = add_with_rest("span", "Run a command inside a span",
                                        [this] { return span(span_name_, command()); });
    app->add_option("NAME", span_name_, "The span's name")->required()->type_name("");
    app->footer("Example: perf marker span build -- make -j8");
    add_with_rest("tee", "Run a command and copy its log lines into markers", [this] {
      return tee(command());
    })->footer("Example: perf record -R -e cpu-clock -e marker// perf marker tee -- make");
  }

  void add_watch() {
    CLI::App* const app = add_with_rest("watch", "Print markers as they are sent", [this] {
      watch_.command = rest_;
      if (!!watch_.pid + watch_.all + !rest_.empty() != 1) {
        throw CLI::ValidationError("give exactly one of --pid PID, -a and -- COMMAND");
      }
      if (watch_.pages & (watch_.pages - 1)) {
        throw CLI::ValidationError("--pages must be a power of two");
      }
      return watch(watch_);
    });
    const auto add_pids = [app](const std::string& name, std::vector<pid_t>& pids,
                                const std::string& help) {
      return add_each(app, name, "PID", help, [name, &pids](const std::string& text) {
        pids.push_back(static_cast<pid_t>(parse_number(name, text, 1, INT32_MAX)));
      });
    };
    add_number<pid_t>(app, "-p,--pid", watch_.pid, 1, "Watch this process and its new children")
        ->type_name("PID");
    app->add_flag("-a,--all-cpus", watch_.all, "Watch the whole machine");
    add_each(app, "-t,--type", "TYPE", "Show only N, N/MASK, string, span or value",
             [this](const std::string& text) { add_filter(watch_.types, text); });
    add_pids("--admit", watch_.admit, "Hear only this process");
    add_pids("--mute", watch_.mute, "Do not hear this process");
    add_decoders(app, watch_.decoders);
    add_number<uint64_t>(app, "-n,--count", watch_.count, 1, "Stop after this many markers");
    add_number<size_t>(app, "-m,--pages", watch_.pages, 8,
                       "Pages in each CPU's ring (default 128)");
    app->add_flag("--json", watch_.json, "Print one JSON object a line");
    app->footer("Example: perf marker watch --type span -- ./server");
  }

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
    if (app_.get_subcommands().front()->count("--from")) options.between = between_;
    if (scope_ == "all") options.scope = SpanScope::kAll;
    if (scope_ == "process" || (scope_.empty() && options.between)) {
      options.scope = SpanScope::kProcess;
    }
    return options;
  }

  void add_report() {
    CLI::App* const app = add("report", "Show each span's times and hottest functions", [this] {
      report_.spans = span_options();
      return report(report_);
    });
    add_input(app, report_.input);
    add_span_options(app);
    add_number<size_t>(app, "--top", report_.top, 0, "Functions to show for each span (default 5)");
    app->add_flag("--json", report_.json, "Print JSON");
  }

  void add_slice() {
    CLI::App* const app = add("slice", "Keep only the samples inside some spans", [this] {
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
    CLI::App* const app = add("export", "Write a timeline for Perfetto or speedscope",
                              [this] { return export_trace(export_); });
    add_input(app, export_.input);
    app->add_option("-o,--output", export_.output, "The Trace Event JSON (default standard output)")
        ->type_name("FILE");
    add_decoders(app, export_.decoders);
  }

  CLI::App app_{"Send, watch and analyse perf markers.", "perf-marker"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  Words rest_;
  std::string span_name_;
  Between between_;
  std::string scope_;
  EmitOptions emit_;
  WatchOptions watch_;
  ReportOptions report_;
  SliceOptions slice_;
  ExportOptions export_;
};

}  // namespace
}  // namespace marker_tool

int main(int argc, char** argv) {
  return tools::run("perf-marker", [&] {
    return marker_tool::CommandLine().run({argv + 1, argv + argc});
  });
}
