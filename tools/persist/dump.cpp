// SPDX-License-Identifier: GPL-2.0
// perf persist dump
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "common/output_file.hpp"
#include "common/tool.hpp"
#include "common/tracefs.hpp"
#include "core/event.hpp"
#include "core/sample.hpp"
#include "data/synthesize.hpp"
#include "persist/rings.hpp"

namespace tools::persist {
namespace {

using core::strf;

constexpr size_t kRecordsInRound = 4096;

struct Copy {
  std::string bytes;
  std::optional<uint64_t> sample_type;  // of a sample whose event is known
};

perf_event_attr portable_attr(const EventInfo& event) {
  perf_event_attr attr = event.attr;
  // The records are put in time order here.
  attr.write_backward = 0;
  // Some readers reject a software event that they do not know; the PMU is its equal.
  if (event.name == "marker" && attr.type == PERF_TYPE_SOFTWARE) {
    attr.type = core::pmu_type("marker").value_or(attr.type);
    if (attr.type != PERF_TYPE_SOFTWARE) attr.config = 0;
  }
  return attr;
}

// One entry for each kind of event, with the ids that it has on all CPUs.
std::vector<data::EventInfo> file_events(const Info& info) {
  std::vector<data::EventInfo> events;
  for (const RingInfo& ring : info.rings) {
    for (const EventInfo& event : ring.events) {
      const perf_event_attr attr = portable_attr(event);
      auto same = std::ranges::find_if(events, [&](const data::EventInfo& other) {
        return other.name == event.name && !memcmp(&other.attr, &attr, sizeof attr);
      });
      if (same == events.end()) same = events.insert(same, {attr, event.name, {}});
      same->ids.push_back(event.id);
    }
  }
  return events;
}

void check_distinguishable(const std::string& name, const std::vector<data::EventInfo>& events) {
  const perf_event_attr& first = events[0].attr;
  const auto fits = [&](const data::EventInfo& event) {
    const uint64_t type = event.attr.sample_type;
    return event.attr.sample_id_all == first.sample_id_all &&
           event.attr.read_format == first.read_format &&
           (type & first.sample_type & PERF_SAMPLE_IDENTIFIER ||
            (type == first.sample_type && type & PERF_SAMPLE_ID));
  };
  if (events.size() == 1 || std::ranges::all_of(events, fits)) return;
  throw core::Error(EINVAL, "cannot dump '" + name +
                                "': perf could not tell its events apart; give them all "
                                "PERF_SAMPLE_IDENTIFIER and one sample_id_all and read_format");
}

// Unless told which fields to show, perf script gives up on an event that is no tracepoint and has
// no address to look up. All events then get an IP, so that their ids stay in one place.
bool needs_ip(const data::EventInfo& event) {
  return event.attr.type != PERF_TYPE_TRACEPOINT &&
         !(event.attr.sample_type & (PERF_SAMPLE_IP | PERF_SAMPLE_ADDR));
}

void insert_ip(std::string& sample, uint64_t sample_type) {
  constexpr size_t kWord = sizeof(uint64_t);
  perf_event_header header = core::Record{sample}.header();
  if (header.size + kWord > UINT16_MAX) {
    throw core::Error(EMSGSIZE, "cannot dump a 64 KiB sample without an IP; add PERF_SAMPLE_IP");
  }
  header.size += kWord;
  const bool identified = sample_type & PERF_SAMPLE_IDENTIFIER;
  sample.insert(sizeof header + (identified ? kWord : 0), kWord, 0);
  memcpy(sample.data(), &header, sizeof header);
}

// Whether `pid` is still the process that it was at `time`, and not a later owner of the number.
bool has_lived_since(uint32_t pid, uint64_t time) {
  constexpr ino_t kInitialPidNamespace = 0xeffffffc;
  constexpr size_t kStartField = 20;  // counted from the end of the command's name
  struct stat pids {};
  if (!stat("/proc/self/ns/pid", &pids) && pids.st_ino != kInitialPidNamespace) return false;
  try {
    const std::string line = core::read_file(strf("/proc/%u/stat", pid));
    const auto fields = split(std::string_view(line).substr(line.rfind(')')), ' ');
    const uint64_t ticks = std::stoull(std::string(fields.at(kStartField)));
    return ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK)) <= time;
  } catch (const std::exception&) {
    return false;
  }
}

// A ring holds no names of tasks, so those that still run are looked up.
void add_processes(data::Writer& writer, const data::EventInfo& event,
                   const std::map<uint32_t, uint64_t>& first_seen) {
  for (const auto& [pid, time] : first_seen) {
    if (!has_lived_since(pid, time)) continue;
    for (const std::string& record : data::process_records(event, static_cast<pid_t>(pid))) {
      writer.add(record);
    }
  }
}

// The kernel writes a loss down only with the next record that fits, which a full ring never gets.
void add_untold_losses(data::Writer& writer, const data::EventInfo& event, const Info& info,
                       std::map<int, uint64_t> told, uint64_t time) {
  for (const RingInfo& ring : info.rings) {
    if (ring.lost <= told[ring.cpu]) continue;
    const data::Origin origin{0, 0, time, static_cast<uint32_t>(ring.cpu)};
    writer.add(data::lost_record(event, origin, ring.lost - told[ring.cpu]));
  }
}

}  // namespace

int dump(const Catalog& catalog, const std::string& name, const std::string& output) {
  if (output == "-") throw core::Error(ESPIPE, "cannot dump to stdout; name a file with -o");
  Rings rings(catalog, catalog.describe(name), Role::kObserver);
  std::vector<Copy> records;
  std::map<uint32_t, uint64_t> first_seen;
  std::map<int, uint64_t> lost_by_cpu;
  uint64_t last_time = 0;
  rings.catch_up([&](const Merger::Item& item) {
    lost_by_cpu[rings[item.source].info().cpu] += core::lost_count(item.record());
    last_time = std::max(last_time, item.time);
    records.push_back({item.bytes, std::nullopt});
    const EventInfo* const event = rings[item.source].event_of(item.record());
    if (!event || item.record().header().type != PERF_RECORD_SAMPLE) return;
    records.back().sample_type = event->attr.sample_type;
    const auto sample = core::parse_sample(event->attr, item.record());
    if (sample && sample->pid) first_seen.try_emplace(sample->pid, item.time);
  });

  rings.refresh();
  auto events = file_events(rings.info());
  check_distinguishable(name, events);
  if (std::ranges::any_of(events, needs_ip)) {
    for (data::EventInfo& event : events) event.attr.sample_type |= PERF_SAMPLE_IP;
    for (auto& [bytes, type] : records) {
      if (type && !(*type & PERF_SAMPLE_IP)) insert_ip(bytes, *type);
    }
  }
  std::vector<std::string> tracepoints;
  for (const data::EventInfo& event : events) {
    if (event.attr.type == PERF_TYPE_TRACEPOINT && !std::ranges::count(tracepoints, event.name)) {
      tracepoints.push_back(event.name);
    }
  }
  data::Features features = data::host_features();
  if (!tracepoints.empty()) features[data::format::kTracingData] = tracing_data(tracepoints);

  OutputFile file(output, OutputFile::kRecording);
  data::Writer writer(file.take_fd(), output, events, std::move(features));
  add_processes(writer, events[0], first_seen);
  for (size_t i = 0; i < records.size(); ++i) {
    writer.add(records[i].bytes);
    if ((i + 1) % kRecordsInRound == 0) writer.finish_round();
  }
  add_untold_losses(writer, events[0], rings.info(), lost_by_cpu, last_time);
  writer.finish();
  file.commit();
  const uint64_t samples = writer.samples();
  warn(strf("wrote %lu sample%s to %s", samples, samples == 1 ? "" : "s", output.c_str()));
  rings.report_losses();
  return rings.damaged() ? kFailure : 0;
}

}  // namespace tools::persist
