// SPDX-License-Identifier: MIT
#include "record/sources.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "core/sample.hpp"
#include "data/synthesize.hpp"

namespace perfrecord::record {
namespace {

using core::Error;
using core::strf;

// A large machine needs thousands of descriptors. They are added to the soft limit, as far as the
// hard one allows, so that the program keeps the room it had.
void make_room(size_t descriptors, Settings& settings) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) || descriptors < limit.rlim_cur / 2) return;
  const rlim_t before = limit.rlim_cur;
  limit.rlim_cur = std::min<rlim_t>(before + descriptors, limit.rlim_max);
  if (limit.rlim_cur > before && setrlimit(RLIMIT_NOFILE, &limit) == 0) {
    settings.notes += strf("raised ulimit -n from %lu to %lu: recording takes %zu descriptors\n",
                           before, limit.rlim_cur, descriptors);
  }
}

}  // namespace

Sources::Sources(Settings& settings) : plan_(make_plan(settings)) {
  const size_t threads = data::threads_of(getpid()).size();
  if (!threads) throw Error(ENOENT, "cannot list this process's threads; mount /proc");
  make_room(plan_.cpus.size() * (1 + (threads - 1) * (plan_.events.size() + 1)), settings);
  map_rings(settings);
  attach_threads(settings);
}

void Sources::map_rings(Settings& settings) {
  constexpr const char* kCure = "raise ulimit -l or kernel.perf_event_mlock_kb";
  size_t pages = settings.ring_pages;
  const char* obstacle = nullptr;
  while (rings_.size() < plan_.cpus.size()) {
    try {
      rings_.emplace_back(plan_.cpus[rings_.size()], plan_.ring_owner, pages);
    } catch (const Error& error) {
      if (error.code() != EPERM && error.code() != ENOMEM) throw;
      obstacle = error.code() == EPERM ? kCure : "memory is short";
      rings_.clear();
      pages /= 2;
      if (pages * core::page_size() <= settings.stack_bytes) {
        throw Error(error.code(), strf("cannot lock the memory for a ring; %s", obstacle));
      }
    }
  }
  if (obstacle) {
    settings.notes += strf("each ring has %zu KiB in place of %zu KiB: %s\n", ring_size() >> 10,
                           settings.ring_pages * core::page_size() >> 10, obstacle);
  }
}

// A thread that had no events yet may have made another meanwhile, so look again until none is new.
// A program that makes threads all the time always has new ones, but after a few passes they all
// descend from threads that have the events.
void Sources::attach_threads(Settings& settings) {
  constexpr int kPasses = 4;
  std::set<pid_t> seen{gettid()};
  for (int pass = 0; pass < kPasses; ++pass) {
    const size_t before = seen.size();
    for (const pid_t tid : data::threads_of(getpid())) {
      if (!seen.insert(tid).second) continue;
      may_duplicate_ |= pass > 0;
      attach(tid);
    }
    // The only thread that there was is waiting for this.
    if (seen.size() == before || seen.size() == 2) break;
    // Lets a clone() that began before its parent had the events show up in /proc.
    usleep(2000);
  }
  if (lifelines_.empty()) {
    throw Error(ESRCH, "cannot find this process's threads; mount /proc for this pid namespace");
  }
  if (may_duplicate_) {
    settings.notes += "threads were born during start-up: their doubled samples are dropped\n";
  }
}

void Sources::attach(pid_t tid) {
  const size_t first = trackers_.size();
  try {
    for (CpuRing& ring : rings_) {
      trackers_.push_back(open_into(ring, plan_.tracker, tid, 0));
      for (size_t i = 0; i < plan_.events.size(); ++i) {
        const auto attr = plan_.events[i].by_cpu.find(ring.cpu);
        if (attr == plan_.events[i].by_cpu.end()) continue;
        samplers_.push_back(open_into(ring, attr->second, tid, i));
      }
    }
  } catch (const Error& error) {
    // The thread has exited. What it got stays, since its children may have inherited it.
    if (error.code() != ESRCH) throw;
  }
  if (trackers_.size() > first) lifelines_.push_back({trackers_[first].fd(), 0, 0});
}

core::Event Sources::open_into(CpuRing& ring, const perf_event_attr& attr, pid_t tid,
                               size_t event) {
  core::Event opened(attr, core::Scope::of_task(tid, ring.cpu));
  // Newer kernels refuse this for a thread that has just exited.
  const int result = opened.try_control(PERF_EVENT_IOC_SET_OUTPUT, ring.owner.fd());
  if (result)
    core::throw_errno("cannot attach an event to its ring", result == -ENODEV ? ESRCH : -result);
  const uint64_t id = opened.id();
  plan_.events[event].info.ids.push_back(id);
  event_of_id_[id] = event;
  return opened;
}

// The stores are ordered so that drain(), which loads the end first, never sees a gap that covers
// a region.
void Sources::set_sampling(bool on) {
  if (on) {
    for (CpuRing& ring : rings_) ring.gap_end = ring.ring.head();
  }
  for (const core::Event& event : samplers_) {
    event.control(on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
  }
  if (!on) {
    for (CpuRing& ring : rings_) {
      ring.gap_begin = ring.ring.head();
      ring.gap_end = UINT64_MAX;
    }
  }
}

bool Sources::wanted(CpuRing& ring, core::Record record, uint64_t position) {
  if (record.header().type != PERF_RECORD_SAMPLE) return true;
  if (position < ring.gap_end && position >= ring.gap_begin) return false;
  if (!may_duplicate_) return true;
  // Every sample begins with the fields that the tracker has.
  const auto sample = core::parse_sample(plan_.tracker, record);
  return sample &&
         ring.duplicates.accept(sample->tid, event_of_id_[sample->id], sample->id, sample->time);
}

void Sources::drain(data::Writer& writer) {
  for (CpuRing& ring : rings_) {
    uint64_t position = ring.ring.tail();
    ring.ring.drain([&](core::Record record) {
      lost_reported_ += core::lost_count(record);
      if (wanted(ring, record, position)) writer.add(record.bytes);
      position += record.bytes.size();
    });
  }
  writer.finish_round();
}

void Sources::count_losses() {
  lost_counted_ = 0;
  for (const auto* events : {&trackers_, &samplers_}) {
    for (const core::Event& event : *events) lost_counted_ += event.count().lost;
  }
}

bool Sources::threads_are_gone() {
  const int hung_up = poll(lifelines_.data(), lifelines_.size(), 0);
  return hung_up == static_cast<int>(lifelines_.size());
}

std::vector<data::EventInfo> Sources::events() const {
  std::vector<data::EventInfo> events;
  events.reserve(plan_.events.size());
  for (const PlannedEvent& event : plan_.events) events.push_back(event.info);
  return events;
}

std::vector<int> Sources::ring_descriptors() const {
  std::vector<int> descriptors;
  descriptors.reserve(rings_.size());
  for (const CpuRing& ring : rings_) descriptors.push_back(ring.owner.fd());
  return descriptors;
}

std::vector<int> Sources::all_descriptors() const {
  std::vector<int> descriptors = ring_descriptors();
  for (const auto* events : {&trackers_, &samplers_}) {
    for (const core::Event& event : *events) descriptors.push_back(event.fd());
  }
  return descriptors;
}

}  // namespace perfrecord::record
