// SPDX-License-Identifier: MIT
#include "events/cores.hpp"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/sys.hpp"

namespace perfrecord::events {

bool CorePmu::has(int cpu) const {
  return std::find(cpus.begin(), cpus.end(), cpu) != cpus.end();
}

std::vector<CorePmu> core_pmus(const std::string& devices) {
  // Other PMUs call the file "cpumask".
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  glob((devices + "/*/cpus").c_str(), 0, nullptr, &found);
  std::vector<CorePmu> pmus;
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    const std::string path = found.gl_pathv[i];
    const std::string type = core::read_file(path.substr(0, path.rfind('/')) + "/type");
    CorePmu pmu{static_cast<uint32_t>(strtoul(type.c_str(), nullptr, 10)),
                core::parse_cpu_list(core::read_file(path))};
    if (!pmu.cpus.empty()) pmus.push_back(std::move(pmu));
  }
  std::sort(pmus.begin(), pmus.end(), [](auto& a, auto& b) { return a.type < b.type; });
  return pmus;
}

bool is_generic(const perf_event_attr& attr) {
  return (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE) &&
         !(attr.config >> PERF_PMU_TYPE_SHIFT);
}

bool is_hardware(const perf_event_attr& attr, const std::vector<CorePmu>& pmus) {
  return attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE ||
         attr.type == PERF_TYPE_RAW ||
         std::any_of(pmus.begin(), pmus.end(), [&](auto& pmu) { return pmu.type == attr.type; });
}

perf_event_attr on_pmu(perf_event_attr attr, const CorePmu& pmu) {
  if (is_generic(attr)) attr.config |= uint64_t{pmu.type} << PERF_PMU_TYPE_SHIFT;
  return attr;
}

}  // namespace perfrecord::events
