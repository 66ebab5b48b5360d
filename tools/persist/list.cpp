// SPDX-License-Identifier: GPL-2.0
// perf persist list
#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "common/tool.hpp"
#include "core/text.hpp"
#include "persist/commands.hpp"

namespace tools::persist {
namespace {

using core::strf;
using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

bool has_consumer(const Info& info) {
  return std::ranges::any_of(info.rings, &RingInfo::consumer);
}

uint64_t fullest(const Info& info) {
  uint64_t most = 0;
  for (const RingInfo& ring : info.rings) most = std::max(most, ring.used(info.ring_size()));
  return most;
}

Json to_json(const Info& info) {
  Json cpus = Json::array();
  Json rings = Json::array();
  for (const RingInfo& ring : info.rings) {
    cpus.push_back(ring.cpu);
    rings.push_back({{"cpu", ring.cpu},
                     {"online", ring.online},
                     {"used", ring.used(info.ring_size())},
                     {"lost", ring.lost},
                     {"paused", ring.paused},
                     {"consumer", ring.consumer}});
  }
  return {{"name", info.name},
          {"events", info.event_names()},
          {"cpus", cpus},
          {"pages", info.pages},
          {"size", info.ring_size()},
          {"overwrite", info.rings[0].overwrite},
          {"fill", static_cast<double>(fullest(info)) / static_cast<double>(info.ring_size())},
          {"lost", info.lost()},
          {"consumer", has_consumer(info)},
          {"creator",
           {{"origin", info.origin}, {"pid", info.pid}, {"uid", info.uid}, {"comm", info.comm}}},
          {"rings", rings}};
}

std::string cpu_ranges(const std::vector<RingInfo>& rings) {
  std::string text;
  for (size_t first = 0, last = 0; first < rings.size(); first = ++last) {
    while (last + 1 < rings.size() && rings[last + 1].cpu == rings[last].cpu + 1) ++last;
    text += strf(first ? ",%d" : "%d", rings[first].cpu);
    if (last > first) text += strf("-%d", rings[last].cpu);
  }
  return text;
}

Row to_row(const Info& info) {
  const uint64_t size = info.ring_size();
  std::string events;
  for (const std::string& event : info.event_names()) {
    events.append(events.empty() ? "" : "+").append(core::escape(event));
  }
  std::string mode = info.rings[0].overwrite ? "overwrite" : "keep";
  if (std::ranges::any_of(info.rings, &RingInfo::paused)) mode += ",paused";
  return {core::escape(info.name), cpu_ranges(info.rings),
          size >> 20 ? strf("%luM", size >> 20) : strf("%luK", size >> 10), mode,
          // Rounded up, so that 0% means empty.
          strf("%lu%%", (fullest(info) * 100 + size - 1) / size), std::to_string(info.lost()),
          has_consumer(info) ? "yes" : "no", events};
}

void print_table(const std::vector<Info>& infos) {
  std::vector<Row> rows = {{"NAME", "CPUS", "SIZE", "MODE", "FILL", "LOST", "CONSUMER", "EVENTS"}};
  for (const Info& info : infos) rows.push_back(to_row(info));
  std::vector<int> widths(rows[0].size() - 1);
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) printf("%-*s  ", widths[i], row[i].c_str());
    puts(row.back().c_str());
  }
}

}  // namespace

int list(const Catalog& catalog, const std::vector<std::string>& names, bool json) {
  std::vector<Info> infos;
  int status = 0;
  for (const std::string& name : names.empty() ? catalog.names() : names) {
    try {
      infos.push_back(catalog.describe(name));
    } catch (const core::Error& error) {
      if (!names.empty()) throw;
      if (error.code() == ENOENT) continue;  // removed since it was listed
      warn(error.what());
      status = kFailure;
    }
  }
  if (!json) {
    print_table(infos);
    return status;
  }
  Json all = Json::array();
  for (const Info& info : infos) all.push_back(to_json(info));
  puts(all.dump(2, ' ', true, Json::error_handler_t::replace).c_str());
  return status;
}

}  // namespace tools::persist
