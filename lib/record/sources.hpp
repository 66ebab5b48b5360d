// SPDX-License-Identifier: MIT
// The kernel's side of a recording: a ring for each CPU, and events for each thread and CPU.
// Without privilege there are no CPU-wide events, and an inherited one needs a CPU to be mapped.
#pragma once

#include <poll.h>

#include <atomic>
#include <deque>
#include <unordered_map>
#include <vector>

#include "core/event.hpp"
#include "core/ring.hpp"
#include "record/duplicates.hpp"
#include "record/plan.hpp"

namespace perfrecord::record {

// The recorder's thread makes this and calls everything but set_sampling(). As the events' owner
// it keeps them out of reach of the program's prctl(PR_TASK_PERF_EVENTS_ENABLE).
class Sources {
 public:
  // Attaches to every thread but the caller. Adds to settings.notes; throws core::Error.
  explicit Sources(Settings& settings);

  // For one thread at a time. Throws core::Error.
  void set_sampling(bool on);

  // Moves what the rings hold to `writer`.
  void drain(data::Writer& writer);
  // The kernel reports a loss only with the ring's next record. This asks for the rest.
  void count_losses();
  [[nodiscard]] uint64_t lost() const { return std::max(lost_counted_, lost_reported_); }
  [[nodiscard]] uint64_t lost_unreported() const { return lost() - lost_reported_; }

  // True once every thread that was attached to, and all that they made, have exited.
  [[nodiscard]] bool threads_are_gone();

  [[nodiscard]] std::vector<data::EventInfo> events() const;
  [[nodiscard]] size_t ring_size() const { return rings_.front().ring.size(); }
  // Readable when a ring is half full.
  [[nodiscard]] std::vector<int> ring_descriptors() const;
  [[nodiscard]] std::vector<int> all_descriptors() const;

 private:
  struct CpuRing {
    CpuRing(int number, const perf_event_attr& attr, size_t pages)
        : cpu(number), owner(attr, core::Scope::of_task(0, cpu)), ring(owner.fd(), pages) {}

    int cpu;
    core::Event owner;  // of the recorder's thread, so that it never hangs up
    core::Ring ring;
    DuplicateFilter duplicates;
    // The ring's positions from the last stop to the next start. A thread that is born during a
    // stop can miss it, and what it samples then is dropped.
    std::atomic<uint64_t> gap_begin = 0;
    std::atomic<uint64_t> gap_end = UINT64_MAX;
  };

  void map_rings(Settings& settings);
  void attach_threads(Settings& settings);
  void attach(pid_t tid);
  core::Event open_into(CpuRing& ring, const perf_event_attr& attr, pid_t tid, size_t event);
  bool wanted(CpuRing& ring, core::Record record, uint64_t position);

  Plan plan_;
  std::deque<CpuRing> rings_;
  std::vector<core::Event> trackers_;
  std::vector<core::Event> samplers_;
  std::vector<pollfd> lifelines_;  // one tracker of each thread
  std::unordered_map<uint64_t, size_t> event_of_id_;
  bool may_duplicate_ = false;
  uint64_t lost_reported_ = 0;
  uint64_t lost_counted_ = 0;
};

}  // namespace perfrecord::record
