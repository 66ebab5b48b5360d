// SPDX-License-Identifier: GPL-2.0
// perf-persist's command line.
#include <perfrecord_version.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "common/tool.hpp"
#include "common/tracefs.hpp"
#include "persist/commands.hpp"

namespace tools::persist {
namespace {

struct Options {
  std::string name;
  std::vector<std::string> words;
  std::vector<std::string> decoders;
  std::string pages;
  std::string size;
  std::string output = "perf.data";
  bool overwrite = false;
  bool json = false;
  bool follow = false;
  bool consume = false;
};

Definition definition_from(const Options& options, const CLI::App& create) {
  Definition definition;
  if (options.name.find('=') != std::string::npos) {
    definition = Definition::parse(options.name);
  } else {
    definition.name = trim(options.name);
  }
  for (const std::string& events : options.words) definition.add_events(events);
  if (create.count("--pages")) definition.pages = parse_pages(options.pages);
  if (create.count("--size")) definition.pages = parse_size(options.size);
  definition.overwrite |= options.overwrite;
  return definition;
}

int parse_and_run(int argc, char** argv) {
  Options options;
  CLI::App app("Keeps perf events recording with no process attached, and reads them.",
               "perf persist");
  app.set_version_flag("--version", "perf-persist " PERFRECORD_VERSION);
  app.require_subcommand(0, 1);
  app.footer("EVENT is SYSTEM:EVENT, as in mce:mce_record, or marker. See perf-persist(1).");

  auto* const create = app.add_subcommand("create", "Start recording on every CPU");
  create->add_option("NAME", options.name, "A new name, or a whole NAME=EVENT... definition")
      ->required();
  create->add_option("EVENT", options.words, "Tracepoints, as SYSTEM:EVENT, or marker");
  auto* const pages =
      create->add_option("-p,--pages", options.pages, "Pages in each CPU's ring (default 16)");
  create->add_option("-s,--size", options.size, "The same in bytes, such as 256K or 4M")
      ->excludes(pages);
  create->add_flag("--overwrite", options.overwrite, "Keep the newest records, not the oldest");

  auto* const rm = app.add_subcommand("rm", "Stop recording and discard the records");
  rm->add_option("NAME", options.words, "What to remove")->required();

  auto* const list_all = app.add_subcommand("list", "Show events, fill, losses and consumers");
  list_all->add_option("NAME", options.words, "Only these");
  list_all->add_flag("--json", options.json, "Print JSON, with each ring's own figures");

  auto* const tail_one = app.add_subcommand("tail", "Print the records of all CPUs in time order");
  tail_one->add_option("NAME", options.name, "What to read")->required();
  tail_one->add_flag("-f,--follow", options.follow, "Wait for more, until it is removed");
  tail_one->add_flag("-c,--consume", options.consume, "Free each record once it is written out");
  tail_one->add_option("--decoder", options.decoders, "Show binary markers as fields (repeatable)")
      ->type_name("FILE.so")
      ->allow_extra_args(false);

  auto* const dump_one = app.add_subcommand("dump", "Copy the records to a perf.data file");
  dump_one->add_option("NAME", options.name, "What to read")->required();
  dump_one->add_option("-o,--output", options.output, "The file (default perf.data)");

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("create, rm, list, tail or dump");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    warn(std::string(error.what()) + "; see perf persist " +
         (chosen.empty() ? "" : chosen[0]->get_name() + " ") + "--help");
    return kUsage;
  }

  const Catalog catalog(find_tracefs());
  if (*create) {
    catalog.create(definition_from(options, *create));
    return 0;
  }
  options.name = std::string(trim(options.name));
  for (std::string& word : options.words) word = std::string(trim(word));
  if (*list_all) return list(catalog, options.words, options.json);
  if (*tail_one)
    return tail(catalog, options.name, options.follow, options.consume, options.decoders);
  if (*dump_one) return dump(catalog, options.name, options.output);
  catalog.remove(options.words);
  return 0;
}

}  // namespace
}  // namespace tools::persist

int main(int argc, char** argv) {
  return tools::run("perf-persist", [&] { return tools::persist::parse_and_run(argc, argv); });
}
