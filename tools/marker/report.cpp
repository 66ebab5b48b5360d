// SPDX-License-Identifier: GPL-2.0
// report: each span's times, and the functions that were hottest inside it.
#include <cinttypes>

#include "common/durations.hpp"
#include "common/json.hpp"
#include "common/recording.hpp"
#include "common/spans.hpp"
#include "common/symbols.hpp"
#include "common/units.hpp"
#include "core/text.hpp"
#include "marker/analysis.hpp"

namespace marker_tool {
namespace {

constexpr size_t kMaxNames = 10'000;
constexpr size_t kMaxNameBytes = 2 << 20;
constexpr size_t kExactBytes = 32 << 20;
constexpr char kOtherNames[] = "[other names]";

struct Weight {
  uint64_t samples = 0;
  uint64_t period = 0;
  void add(const Weight& other) {
    samples += other.samples;
    period += other.period;
  }
};

// By the event's index and the function.
using Profile = std::map<std::pair<size_t, Symbolizer::Function>, Weight>;

struct Row {
  std::string name;
  Durations durations;
  uint64_t unmatched = 0;
  Profile profile;
};

struct Hot {
  std::string function;
  std::string file;
  Weight weight;
};

struct EventProfile {
  std::string event;
  Weight total;
  std::vector<Hot> hottest;
  [[nodiscard]] double percent(const Hot& hot) const {
    return 100 * static_cast<double>(hot.weight.period) /
           static_cast<double>(std::max<uint64_t>(total.period, 1));
  }
};

class Report : SpanMatcher::Observer {
 public:
  explicit Report(const ReportOptions& options)
      : options_(options),
        reader_(options.input),
        symbols_(reader_),
        matcher_(*this, options.spans.between),
        coverage_(options.spans.scope) {}

  void read() {
    pass_ = read_recording(reader_, [this](const Entry& entry) { visit(entry); });
    matcher_.finish();
    std::stable_sort(rows_.begin(), rows_.end(), [](const auto& a, const auto& b) {
      return a->durations.total() > b->durations.total();
    });
    Words& warnings = pass_.warnings;
    for (const Words& more : {matcher_.warnings(), symbols_.warnings()}) {
      warnings.insert(warnings.end(), more.begin(), more.end());
    }
    if (too_many_names_) {
      warnings.push_back(core::strf("past %zu names or %zu MiB of them, spans are counted as %s",
                                    kMaxNames, kMaxNameBytes >> 20, kOtherNames));
    }
    if (std::any_of(rows_.begin(), rows_.end(),
                    [](auto& row) { return !row->durations.exact(); })) {
      warnings.emplace_back("with this many spans, medians and p99s may be up to 0.4% too low");
    }
  }

  void print_text() const;
  void print_json() const;
  [[nodiscard]] const Words& warnings() const { return pass_.warnings; }

 private:
  void visit(const Entry& entry) {
    if (entry.marker) {
      matcher_.observe(entry.sample, *entry.marker);
    } else if (entry.type != PERF_RECORD_SAMPLE) {
      coverage_.observe(entry.record);
      symbols_.observe(entry.record);
    } else if (!entry.from_listener && options_.top) {
      const auto& places = coverage_.covering(task_of(entry.sample));
      if (places.empty()) return;
      const Profile::key_type key{entry.event->index, symbols_.function_of(entry)};
      const Weight weight{1, std::max<uint64_t>(entry.sample.period, 1)};
      for (const auto& place : places) held_[place][key].add(weight);
    }
  }

  uint32_t row_of(const std::string& name) {
    if (const auto found = row_numbers_.find(name); found != row_numbers_.end()) {
      return found->second;
    }
    if ((rows_.size() >= kMaxNames || name_bytes_ >= kMaxNameBytes) && name != kOtherNames) {
      too_many_names_ = true;
      return row_of(kOtherNames);
    }
    name_bytes_ += name.size();
    rows_.push_back(std::make_unique<Row>());
    rows_.back()->name = name;
    return row_numbers_[rows_.back()->name] = rows_.size() - 1;
  }

  void begun(const Span& span) override {
    coverage_.open(coverage_.place_of(span, row_of(span.name)));
  }

  // What newer spans of the lane hold was inside this one too, whatever becomes of them.
  void ended(const Span& span, const core::Sample& end) override {
    const auto place = coverage_.place_of(span, row_of(span.name));
    coverage_.close(place);
    Row& row = *rows_[place.name];
    row.durations.add(end.time - span.begin, exact_room_);
    const auto last = held_.upper_bound({place.owner, place.name, UINT64_MAX});
    for (auto held = held_.lower_bound(place); held != last; held = held_.erase(held)) {
      for (const auto& [key, weight] : held->second) row.profile[key].add(weight);
    }
  }

  void abandoned(const Span& span) override {
    const auto place = coverage_.place_of(span, row_of(span.name));
    ++rows_[place.name]->unmatched;
    if (coverage_.close(place)) {
      held_.erase(held_.lower_bound({place.owner, place.name, 0}), held_.upper_bound(place));
    }
  }

  [[nodiscard]] std::vector<EventProfile> profiles_of(const Row& row) const {
    std::vector<EventProfile> profiles;
    size_t event = SIZE_MAX;
    for (const auto& [key, weight] : row.profile) {
      if (std::exchange(event, key.first) != key.first) {
        profiles.push_back({reader_.events()[event]->name, {}, {}});
      }
      profiles.back().total.add(weight);
      profiles.back().hottest.push_back({key.second.name(), key.second.file(), weight});
    }
    for (EventProfile& profile : profiles) {
      std::sort(profile.hottest.begin(), profile.hottest.end(), [](const Hot& a, const Hot& b) {
        return std::tie(b.weight.period, a.function, a.file) <
               std::tie(a.weight.period, b.function, b.file);
      });
      profile.hottest.resize(std::min(profile.hottest.size(), options_.top));
    }
    return profiles;
  }

  const ReportOptions& options_;
  Reader reader_;
  Symbolizer symbols_;
  SpanMatcher matcher_;
  Coverage coverage_;
  Pass pass_;

  std::vector<std::unique_ptr<Row>> rows_;
  std::unordered_map<std::string_view, uint32_t> row_numbers_;
  size_t name_bytes_ = 0;
  bool too_many_names_ = false;
  size_t exact_room_ = kExactBytes;
  // Samples wait with the newest open span of their lane, since only a span that ends counts.
  std::map<Coverage::Place, Profile> held_;
};

void Report::print_text() const {
  printf("%" PRIu64 " markers, %" PRIu64 " other samples, %" PRIu64 " records lost\n\n",
         pass_.markers, pass_.samples, reader_.lost());
  if (rows_.empty()) {
    puts("No spans. For the time between two log lines, give --from TEXT --to TEXT.");
    return;
  }
  constexpr char kColumns[] = "%9s %10s %10s %10s %10s  %s\n";
  printf(kColumns, "Count", "Total", "Median", "p99", "Max", "Span");
  for (const auto& row : rows_) {
    Durations& times = row->durations;
    const auto show = [&](uint64_t value) { return times.count() ? show_duration(value) : "-"; };
    std::string name = core::escape(row->name);
    if (row->unmatched) name += core::strf("  (and %" PRIu64 " unmatched)", row->unmatched);
    printf(kColumns, std::to_string(times.count()).c_str(), show(times.total()).c_str(),
           show(times.percentile(50)).c_str(), show(times.percentile(99)).c_str(),
           show(times.max()).c_str(), name.c_str());
  }
  for (const auto& row : rows_) {
    for (const EventProfile& profile : profiles_of(*row)) {
      printf("\n%s: %" PRIu64 " samples of %s\n", core::escape(row->name).c_str(),
             profile.total.samples, core::escape(profile.event).c_str());
      for (const Hot& hot : profile.hottest) {
        printf("%8.1f%%  %s  (%s)\n", profile.percent(hot), core::escape(hot.function).c_str(),
               core::escape(hot.file).c_str());
      }
    }
  }
}

// Prints `items` as a JSON array.
template <typename Items, typename Print>
void print_array(const Items& items, Print print) {
  putchar('[');
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) putchar(',');
    print(item);
  }
  putchar(']');
}

void print_profile_json(const EventProfile& profile) {
  printf(R"({"event":%s,"samples":%)" PRIu64 R"(,"functions":)", json_string(profile.event).c_str(),
         profile.total.samples);
  print_array(profile.hottest, [&](const Hot& hot) {
    printf(R"({"name":%s,"file":%s,"samples":%)" PRIu64 R"(,"percent":%.2f})",
           json_string(hot.function).c_str(), json_string(hot.file).c_str(), hot.weight.samples,
           profile.percent(hot));
  });
  putchar('}');
}

void Report::print_json() const {
  const auto number = [](const char* name, uint64_t value) {
    printf("\"%s\":%" PRIu64 ",", name, value);
  };
  putchar('{');
  number("version", 1);
  number("markers", pass_.markers);
  number("samples", pass_.samples);
  number("lost", reader_.lost());
  number("unmatched_begins", matcher_.without_end());
  number("unmatched_ends", matcher_.without_begin());
  printf(R"("warnings":)");
  print_array(warnings(), [](const std::string& text) { printf("%s", json_string(text).c_str()); });
  printf(R"(,"spans":)");
  print_array(rows_, [&](const std::unique_ptr<Row>& row) {
    printf("\n{\"name\":%s,", json_string(row->name).c_str());
    number("count", row->durations.count());
    number("unmatched", row->unmatched);
    number("total_ns", row->durations.total());
    number("median_ns", row->durations.percentile(50));
    number("p99_ns", row->durations.percentile(99));
    number("max_ns", row->durations.max());
    printf(R"("profiles":)");
    print_array(profiles_of(*row), print_profile_json);
    putchar('}');
  });
  puts("}");
}

}  // namespace

int report(const ReportOptions& options) {
  Report report(options);
  report.read();
  options.json ? report.print_json() : report.print_text();
  print_warnings(report.warnings());
  return 0;
}

}  // namespace marker_tool
