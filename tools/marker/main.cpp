// SPDX-License-Identifier: GPL-2.0
// The options of the subcommands that send, listen and record.
#include <perf_marker.h>

#include "common/tool.hpp"
#include "marker/command_line.hpp"
#include "marker/commands.hpp"

namespace marker_tool {
namespace {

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

class Commands {
 public:
  Commands() {
    add_emit();
    add_wrappers();
    add_watch();
    add_analysis_commands(line_);
    line_.add("doctor", "Say what this kernel and this user can do", doctor);
  }

  int run(Words words) { return line_.run(std::move(words)); }

 private:
  void add_emit() {
    CLI::App* const app =
        line_.add_with_rest("emit", "Send a marker, or one for each line", [this] {
          emit_.text = line_.chosen()->remaining();
          for (const std::string& word : emit_.text) {
            if (word.starts_with('-')) {
              throw CLI::ValidationError(word + " is not an option; to send it, put -- before it");
            }
          }
          emit_.text.insert(emit_.text.end(), line_.rest().begin(), line_.rest().end());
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
    CLI::App* const app = line_.add_with_rest("span", "Run a command inside a span",
                                              [this] { return span(span_name_, line_.command()); });
    app->add_option("NAME", span_name_, "The span's name")->required()->type_name("");
    app->footer("Example: perf marker span build -- make -j8");
    line_
        .add_with_rest("tee", "Run a command and copy its log lines into markers",
                       [this] { return tee(line_.command()); })
        ->footer("Example: perf record -R -e cpu-clock -e marker// perf marker tee -- make");
  }

  void add_watch() {
    CLI::App* const app = line_.add_with_rest("watch", "Print markers as they are sent", [this] {
      watch_.command = line_.rest();
      if (!!watch_.pid + watch_.all + !line_.rest().empty() != 1) {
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

  CommandLine line_;
  std::string span_name_;
  EmitOptions emit_;
  WatchOptions watch_;
};

}  // namespace
}  // namespace marker_tool

int main(int argc, char** argv) {
  return tools::run("perf-marker", [&] {
    return marker_tool::Commands().run({argv + 1, argv + argc});
  });
}
