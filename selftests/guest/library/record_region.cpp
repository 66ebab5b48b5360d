// SPDX-License-Identifier: GPL-2.0
// What a recording covers: which moments, which threads and which processes.
#include <perf_marker.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>

#include "core/event.hpp"
#include "data/synthesize.hpp"
#include "events/names.hpp"
#include "guest/library/both_routes.hpp"
#include "guest/library/recorded.hpp"
#include "support/system.hpp"

using namespace library;
using namespace perfrecord;
using support::Gate;

namespace {

// A thread that faults when it is told to.
class Worker {
 public:
  Worker() : thread_([this] { run(); }) { done_.wait(); }
  ~Worker() {
    pages_ = 0;
    go_.open();
  }
  [[nodiscard]] pid_t tid() const { return tid_; }
  void fault(Site site, size_t pages) {
    site_ = site;
    pages_ = pages;
    go_.open();
    done_.wait();
  }

 private:
  void run() {
    tid_ = gettid();
    for (done_.open(), go_.wait(); pages_; done_.open(), go_.wait()) library::fault(site_, pages_);
  }

  Gate go_, done_;
  std::atomic<pid_t> tid_ = 0;
  std::atomic<Site> site_ = Site::kInside;
  std::atomic<size_t> pages_ = 0;
  std::jthread thread_;
};

void record_faults(perf_record* record, size_t pages) {
  CHECK_EQ(perf_record_start(record), 0);
  fault(Site::kInside, pages);
  CHECK_EQ(perf_record_stop(record), 0);
}

}  // namespace

TEST(holds_all_of_each_region_and_nothing_else) {
  perf_record* const record = must_init();
  for (int round = 0; round < 50; ++round) {
    fault(Site::kOutside, 3);
    record_faults(record, 2);
  }
  fault(Site::kOutside, 3);
  CHECK_EQ(perf_record_finish(record), 0);
  const Recorded file;
  CHECK_EQ(file.faults(Site::kInside), 100);
  CHECK_EQ(file.faults(Site::kOutside), 0);
  CHECK_EQ(stats_of(record).samples, file.samples.size());
  CHECK_EQ(stats_of(record).lost, 0);
  CHECK_EQ(perf_record_close(record), 0);
}

TEST(covers_old_and_new_threads_but_not_its_own) {
  Worker old;
  perf_record* const record = must_init();
  Worker between;
  CHECK_EQ(perf_record_start(record), 0);
  Worker young;
  for (Worker* worker : {&old, &between, &young}) worker->fault(Site::kInside, 20);
  // Gives the recorder's thread pages to fault on.
  fault(Site::kInside, 1000);
  CHECK_EQ(perf_record_flush(record), 0);
  support::in_thread([&] { CHECK_EQ(perf_record_stop(record), 0); });
  for (Worker* worker : {&old, &between, &young}) worker->fault(Site::kOutside, 20);

  pid_t recorder = 0;
  for (const pid_t tid : data::threads_of(getpid())) {
    if (harness::shell(core::strf("grep -qx perf-record /proc/%d/comm", tid)).status == 0) {
      recorder = tid;
    }
  }
  CHECK_NE(recorder, 0);
  CHECK_EQ(perf_record_close(record), 0);
  const Recorded file;
  for (Worker* worker : {&old, &between, &young}) {
    CHECK_EQ(file.faults(Site::kInside, worker->tid()), 20);
  }
  CHECK_EQ(file.faults(Site::kOutside), 0);
  for (const auto& sample : file.samples) CHECK_NE(sample.tid, recorder);
}

TEST(covers_threads_born_during_init_once) {
  // Until a round meets the race.
  for (bool raced = false; !raced;) {
    std::deque<Worker> born;
    std::atomic<bool> enough = false;
    std::jthread parent([&] {
      for (; !enough && born.size() < 40; usleep(500)) born.emplace_back();
    });
    perf_record* const record = must_init();
    enough = true;
    parent.join();
    raced = strstr(perf_record_notes(record), "doubled samples");
    CHECK_EQ(perf_record_start(record), 0);
    for (Worker& worker : born) worker.fault(Site::kInside, 5);
    CHECK_EQ(perf_record_close(record), 0);
    const Recorded file;
    for (Worker& worker : born) CHECK_EQ(file.faults(Site::kInside, worker.tid()), 5);
  }
}

TEST_ON_BOTH_ROUTES(markers_share_the_file_and_the_clock) {
  using namespace support;
  const std::string route = route_name();
  perf_record_options options = fault_options();
  options.markers = route.c_str();
  if (geteuid() == 0) become_unprivileged();
  perf_record* const record = must_init(options);
  PERF_MARK("too early");
  CHECK_EQ(perf_record_start(record), 0);
  const uint64_t before = monotonic_ns();
  fault(Site::kOutside, 1);
  const uint64_t span = PERF_SPAN_BEGIN("work");
  fault(Site::kInside, 10);
  in_thread([&] { PERF_SPAN_END(span); });
  const uint64_t after = monotonic_ns();
  CHECK_EQ(perf_record_stop(record), 0);
  PERF_MARK("too late");
  CHECK_EQ(perf_record_close(record), 0);

  const Recorded file;
  std::vector<uint64_t> types, times;
  for (const auto& sample : file.markers()) {
    types.push_back(parse_marker(sample).value_or(Marker{}).type);
    times.push_back(sample.time);
  }
  CHECK_EQ(types, (std::vector<uint64_t>{PERF_MARKER_TYPE_SPAN_BEGIN, PERF_MARKER_TYPE_SPAN_END}));
  CHECK(before <= times[0] && times[0] < times[1] && times[1] <= after);
  CHECK_EQ(file.faults(Site::kInside), 10);
  for (const auto& sample : file.samples) {
    if (site_of(sample) == Site::kInside) CHECK(times[0] < sample.time && sample.time < times[1]);
  }
}

TEST_ON_BOTH_ROUTES(a_second_recording_has_none_of_the_firsts_markers) {
  const std::string route = support::route_name();
  perf_record_options options = fault_options();
  options.markers = route.c_str();
  for (const size_t count : {1000, 3}) {
    perf_record* const record = must_init(options);
    CHECK_EQ(perf_record_start(record), 0);
    for (size_t i = 0; i < count; ++i) PERF_MARK("one");
    CHECK_EQ(perf_record_close(record), 0);
    CHECK_EQ(Recorded().markers().size(), count);
    CHECK(support::eventually([] { return !perf_marker_enabled(); }));
  }
}

// Enabling the events missed a thread that was being born, and then its parent too.
TEST_WITHIN(threads_that_make_threads_miss_no_region, 180) {
  constexpr int kRegions = 200, kThreads = 4;
  perf_record_options options = fault_options();
  options.ring_size = 4 << 20;
  perf_record* const record = must_init(options);
  std::atomic<int> region = 0, done = 0;
  std::deque<std::jthread> parents;
  while (parents.size() < kThreads) {
    parents.emplace_back([&] {
      for (int seen = 0; seen < kRegions;) {
        std::thread([] {}).join();
        if (region == seen) continue;
        fault(Site::kInside, 1);
        ++seen, ++done;
      }
    });
  }
  while (region < kRegions) {
    usleep(1000);
    CHECK_EQ(perf_record_start(record), 0);
    for (++region; done < region * kThreads;) usleep(100);
    CHECK_EQ(perf_record_stop(record), 0);
  }
  parents.clear();
  CHECK_EQ(perf_record_close(record), 0);
  CHECK_EQ(Recorded().faults(Site::kInside), kRegions * kThreads);
}

TEST(outlives_the_thread_that_began_it) {
  perf_record* record = nullptr;
  support::in_thread([&] { record = must_init(); });
  record_faults(record, 10);
  CHECK_EQ(perf_record_close(record), 0);
  CHECK_EQ(Recorded().faults(Site::kInside), 10);
}

TEST(busy_threads_have_no_sample_between_regions) {
  perf_record_options options = fault_options();
  options.events = "cpu-clock";
  options.period = 1'000'000;
  std::atomic<bool> enough = false;
  const auto spin = [&] {
    while (!enough) {
    }
  };
  const std::jthread old(spin);
  perf_record* const record = must_init(options);
  const std::jthread young(spin);
  std::vector<std::pair<uint64_t, uint64_t>> regions;
  while (regions.size() < 5 || stats_of(record).samples < 20) {
    const uint64_t begin = support::monotonic_ns();
    CHECK_EQ(perf_record_start(record), 0);
    usleep(10000);
    CHECK_EQ(perf_record_stop(record), 0);
    regions.emplace_back(begin, support::monotonic_ns());
    usleep(10000);
  }
  enough = true;
  CHECK_EQ(perf_record_close(record), 0);
  const Recorded file;
  for (const auto& sample : file.samples) {
    CHECK(std::any_of(regions.begin(), regions.end(), [&](auto region) {
      return region.first <= sample.time && sample.time <= region.second;
    }));
  }
}

TEST(a_forked_child_leaves_the_file_alone) {
  perf_record* const record = must_init();
  CHECK_EQ(perf_record_start(record), 0);
  const auto use_handle = [&] {
    fault(Site::kOutside, 10);
    for (const auto call : {perf_record_stop, perf_record_start, perf_record_flush,
                            perf_record_finish, perf_record_close}) {
      CHECK_EQ(call(record), -ECHILD);
    }
  };
  harness::in_child([&] {
    use_handle();
    CHECK_EQ(output_of(core::strf("ls -l /proc/%d/fd | grep -c 'perf[._]' || true", getpid())),
             "0\n");
  });
  harness::in_child([] { exit(0); });  // runs the exit handlers
  // Without the fork handlers.
  const pid_t raw = _Fork();
  if (!raw) _exit(perf_record_stop(record) == -ECHILD ? 0 : 1);
  int status = -1;
  CHECK_EQ(waitpid(raw, &status, 0), raw);
  CHECK_EQ(status, 0);

  fault(Site::kInside, 10);
  CHECK_EQ(perf_record_close(record), 0);
  const Recorded file;
  CHECK_EQ(file.faults(Site::kInside), 10);
  for (const auto& sample : file.samples) CHECK_EQ(sample.pid, getpid());
}

// The prctl acts on the events that the caller opened, not on those that watch it.
TEST(prctl_disable_does_not_stop_an_outside_recorder) {
  require_perf();
  const auto attr = events::plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
  const Gate watched;
  harness::Child child([&] {
    watched.wait();
    const core::Event own(attr);
    CHECK_EQ(prctl(PR_TASK_PERF_EVENTS_DISABLE, 0, 0, 0, 0), 0);
    const uint64_t before = own.count().value;
    fault(Site::kOutside, 2000);
    CHECK_EQ(own.count().value, before);
  });
  const core::Event outside(attr, core::Scope::of_task(child.pid()));
  watched.open();
  child.join();
  CHECK_LE(2000, outside.count().value);
}

TEST(prctl_neither_starts_nor_stops_the_library) {
  perf_record* const record = must_init();
  CHECK_EQ(prctl(PR_TASK_PERF_EVENTS_ENABLE, 0, 0, 0, 0), 0);
  fault(Site::kOutside, 10);
  CHECK_EQ(perf_record_start(record), 0);
  CHECK_EQ(prctl(PR_TASK_PERF_EVENTS_DISABLE, 0, 0, 0, 0), 0);
  fault(Site::kInside, 10);
  CHECK_EQ(perf_record_close(record), 0);
  const Recorded file;
  CHECK_EQ(file.faults(Site::kInside), 10);
  CHECK_EQ(file.faults(Site::kOutside), 0);
}
