// SPDX-License-Identifier: GPL-2.0
// Results to and from JSON.
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "report/results.hpp"

namespace report {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "perf-markers-bench";
constexpr int kVersion = 1;
constexpr size_t kMaxBytes = 16 << 20;
constexpr int kMaxDepth = 32;

// Backslashes are left alone, so that text is the same however often it is stored and loaded.
std::string printable(const std::string& text) {
  std::string result;
  for (size_t start = 0;;) {
    const size_t end = text.find('\\', start);
    result += perfrecord::core::escape(text.substr(start, end - start));
    if (end == std::string::npos) return result;
    result += '\\';
    start = end + 1;
  }
}

Context read_context(const Json& object) {
  Context context;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) context[printable(key)] = printable(value.get<std::string>());
  }
  return context;
}

Run read_run(const Json& object) {
  Run run{read_context(object.at("context")), {}};
  for (const char* key : {"arch", "accelerator", "series"}) {
    if (run.about(key).empty()) throw std::runtime_error(strf("a run does not name its %s", key));
  }
  return run;
}

Results read_stored(const Json& file) {
  if (const int version = file.at("version"); version != kVersion) {
    throw std::runtime_error(
        strf("its version is %d, and this program reads %d; use a newer one", version, kVersion));
  }
  Results results{read_context(file.at("context")), {}};
  for (const Json& stored_run : file.at("runs")) {
    Run& run = results.runs.emplace_back(read_run(stored_run));
    for (const Json& stored : stored_run.at("rows")) {
      Row& row = run.rows.emplace_back();
      row.name = printable(stored.at("name"));
      row.status = printable(stored.at("status"));
      row.reason = printable(stored.value("reason", ""));
      if (!stored.contains("metrics")) continue;
      for (const auto& [name, value] : stored.at("metrics").items()) {
        row.metrics[printable(name)] = value;
      }
    }
  }
  return results;
}

Results read_google_benchmark(const Json& file) {
  Run run = read_run(file);
  for (const char* key : {"executable", "host_name", "library_build_type"}) run.context.erase(key);
  for (const Json& entry : file.at("benchmarks")) {
    // Of repetitions, the median stands: it comes after them.
    if (entry.value("aggregate_name", "median") != "median") continue;
    Row row{printable(entry.at("run_name")), "ok", "", {}};
    row.name = row.name.substr(0, row.name.find("/iterations:"));
    if (const std::string message = entry.value("error_message", ""); !message.empty()) {
      row.status = message.starts_with("skipped: ") ? "skipped" : "failed";
      row.reason = printable(message.substr(message.find(' ') + 1));
    }
    for (const auto& [name, value] : entry.items()) {
      if (row.status != "ok" || !value.is_number_float() || name.ends_with("_time")) continue;
      row.metrics[printable(name)] = std::round(value.get<double>() * 100) / 100;
    }
    std::erase_if(run.rows, [&](const Row& old) { return old.name == row.name; });
    run.rows.push_back(row);
  }
  return {{}, {run}};
}

Results parse(const std::string& text) {
  const Json file = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) throw std::runtime_error("it nests too deeply to be a results file");
    return true;
  });
  if (file.contains("format") && file["format"] == kFormat) return read_stored(file);
  if (file.contains("benchmarks")) return read_google_benchmark(file);
  throw std::runtime_error("it holds no results; `make bench` writes them to build/results/");
}

}  // namespace

Results load(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) {
    throw std::runtime_error(path + " is not a file; `make bench` writes to build/results/");
  }
  try {
    if (std::filesystem::file_size(path) > kMaxBytes) {
      throw std::runtime_error("it is larger than the limit of 16 MiB");
    }
    Results results = parse(perfrecord::core::read_file(path));
    if (results.runs.empty()) throw std::runtime_error("it holds no run");
    return results;
  } catch (const Json::exception& error) {
    const std::string what = error.what();
    throw std::runtime_error(path + " is not a results file:" + what.substr(what.find(']') + 1));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot use " + path + ": " + error.what());
  }
}

std::string to_json(const Results& results) {
  Json runs = Json::array();
  for (const Run& run : results.runs) {
    Json rows = Json::array();
    for (const Row& row : run.rows) {
      Json stored{{"name", row.name}, {"status", row.status}};
      if (!row.reason.empty()) stored["reason"] = row.reason;
      if (!row.metrics.empty()) stored["metrics"] = row.metrics;
      rows.push_back(stored);
    }
    runs.push_back({{"context", run.context}, {"rows", rows}});
  }
  const Json file{
      {"format", kFormat}, {"version", kVersion}, {"context", results.context}, {"runs", runs}};
  return file.dump(1) + "\n";
}

}  // namespace report
