// SPDX-License-Identifier: MIT
#include "record/plan.hpp"

#include <ctime>

#include "core/event.hpp"
#include "events/cores.hpp"

namespace perfrecord::record {
namespace {

using core::Error;

// The general registers, which is what an unwinder asks for.
#ifdef __x86_64__
constexpr uint64_t kUserRegisters = 0xff0fff;
#else
constexpr uint64_t kUserRegisters = (1ULL << 33) - 1;
#endif

// What all events in one ring and one file must agree on.
perf_event_attr with_common_fields(perf_event_attr attr) {
  attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                      PERF_SAMPLE_CPU;
  attr.read_format = PERF_FORMAT_LOST;
  attr.sample_id_all = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.disabled = 1;
  // New threads are covered; forked children and programs that are executed are not.
  attr.inherit = 1;
  attr.inherit_thread = 1;
  attr.remove_on_exec = 1;
  return attr;
}

void add_tracking(perf_event_attr& attr, const Settings& settings) {
  attr.mmap = attr.mmap2 = attr.comm = attr.task = 1;
  // perf's unwinder finds a file's tables from its first mapping, which is not executable.
  attr.mmap_data = settings.call_graph == CallGraph::kDwarf;
}

perf_event_attr sampling(perf_event_attr attr, const Settings& settings) {
  attr.freq = settings.freq != 0;
  attr.sample_period = settings.freq ? settings.freq : settings.period;
  // With PERF_SAMPLE_PERIOD, a software event ignores a fixed period.
  if (settings.freq) attr.sample_type |= PERF_SAMPLE_PERIOD;
  if (settings.call_graph != CallGraph::kNone) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  attr.exclude_callchain_kernel = attr.exclude_kernel;
  if (settings.call_graph == CallGraph::kDwarf) {
    attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.sample_regs_user = kUserRegisters;
    attr.sample_stack_user = settings.stack_bytes;
    attr.exclude_callchain_user = 1;
  }
  return with_common_fields(attr);
}

bool means_no_such_event(int code) {
  return code == ENOENT || code == ENODEV || code == ENXIO || code == EOPNOTSUPP;
}

// Throws unless the event opens on at least one CPU.
PlannedEvent probe(const std::string& name, const perf_event_attr& attr,
                   const std::vector<int>& cpus) {
  const auto pmus = events::core_pmus();
  PlannedEvent event{{attr, name, {}}, {}};
  int missing = ENOENT;
  for (const int cpu : cpus) {
    perf_event_attr here = attr;
    for (const events::CorePmu& pmu : pmus) {
      if (pmus.size() > 1 && pmu.has(cpu)) here = events::on_pmu(attr, pmu);
    }
    try {
      const core::Event trial(here, core::Scope::of_task(0, cpu));
      event.by_cpu[cpu] = here;
    } catch (const Error& error) {
      if (!means_no_such_event(error.code())) {
        throw Error(error.code(), events::quote(name) + ": " + error.what());
      }
      missing = error.code();
    }
  }
  if (event.by_cpu.empty()) {
    throw Error(missing, "no PMU here can sample " + events::quote(name) + "; try cpu-clock");
  }
  return event;
}

PlannedEvent plan_sampled(const events::Named& wanted, Settings& settings,
                          const std::vector<int>& cpus) {
  perf_event_attr attr = sampling(wanted.attr, settings);
  try {
    return probe(wanted.name, attr, cpus);
  } catch (const Error& error) {
    const bool cycles = attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES;
    if (!cycles || !means_no_such_event(error.code())) throw;
    settings.notes += "sampling cpu-clock in place of cycles: ";
    settings.notes += error.code() == EOPNOTSUPP
                          ? "the PMU cannot take samples\n"
                          : "this machine has no PMU, or its hypervisor hides it\n";
  }
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_CPU_CLOCK;
  attr.precise_ip = 0;
  return probe("cpu-clock", attr, cpus);
}

}  // namespace

Plan make_plan(Settings& settings) {
  Plan plan;
  plan.cpus = core::parse_cpu_list(core::read_file("/sys/devices/system/cpu/present"));
  plan.tracker = with_common_fields(events::plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY));
  plan.ring_owner = plan.tracker;
  plan.tracker.disabled = 0;
  add_tracking(plan.tracker, settings);

  // What stops even this event is no fault of the settings.
  try {
    const core::Event trial(plan.ring_owner);
  } catch (const Error& error) {
    if (error.code() != EINVAL) throw;
    throw Error(ENOSYS, "cannot record: this kernel is too old; use Linux 6.0 or later");
  }

  for (const events::Named& wanted : settings.events) {
    plan.events.push_back(
        blame(settings.events_source, [&] { return plan_sampled(wanted, settings, plan.cpus); }));
  }
  // The tracker's records go under the first event, so that readers show no empty extra one.
  add_tracking(plan.events[0].info.attr, settings);

  if (settings.markers && !core::markers_supported()) {
    settings.notes += "recording no markers: this kernel has no marker PMU\n";
  } else if (settings.markers) {
    perf_event_attr attr = with_common_fields(core::listener_attr());
    // A stack dump for each marker would fill the ring; frame pointers are cheap.
    if (settings.call_graph == CallGraph::kFramePointers) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    plan.events.push_back(probe("marker//", attr, plan.cpus));
  }
  return plan;
}

}  // namespace perfrecord::record
