// SPDX-License-Identifier: GPL-2.0
// Sets the run up, reads the rings that last, and does the accounts.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <list>
#include <numeric>

#include "support/leftovers.hpp"
#include "support/tracers.hpp"
#include "world.hpp"

namespace stress {

using namespace support;

World& world() {
  static void* const shared =
      mmap(nullptr, sizeof(World), PROT_READ | PROT_WRITE, MAP_SHARED, kWorldFd, 0);
  CHECK(shared != MAP_FAILED);
  return *static_cast<World*>(shared);
}

perf_event_attr common_attr() {
  perf_event_attr attr =
      marker_attr(kPlain | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD);
  attr.read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST;
  attr.sample_id_all = attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  return attr;
}

perf_event_attr timer_attr() {
  perf_event_attr attr = common_attr();
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_CPU_CLOCK;
  attr.sample_period = 5000000;
  attr.exclude_kernel = 0;
  return attr;
}

namespace {

constexpr uint64_t kSecond = 1000000000;
// The run fails if it gets no further for this long.
constexpr uint64_t kPatience = 300 * kSecond;

// The reader's side of a Target.
struct Lasting {
  Lasting(Event opened, int cpu, size_t pages, bool exact = false)
      : event(std::move(opened)),
        ring(event.fd(), pages),
        target(world().targets[world().target_count]) {
    const int fd = kFirstTargetFd + static_cast<int>(world().target_count++);
    CHECK_EQ(dup2(event.fd(), fd), fd);
    event.control(PERF_EVENT_IOC_SET_MARKER_TYPE, kWriteType);
    target.id = event.id();
    target.cpu = cpu;
    target.exact = exact;
  }

  void add_timer(const Scope& scope) {
    perf_event_attr attr = timer_attr();
    attr.inherit = event.attr().inherit;
    timer.emplace(attr, scope).control(PERF_EVENT_IOC_SET_OUTPUT, event.fd());
  }

  Event event;
  Ring ring;
  Target& target;
  std::optional<Event> timer;
  Checker checker;
};

void open_lasting(std::list<Lasting>& all, const Cgroup& cgroup) {
  perf_event_attr inherited = common_attr();
  inherited.inherit = 1;
  perf_event_attr general = inherited;
  general.sample_type ^= PERF_SAMPLE_RAW | PERF_SAMPLE_MARKER | PERF_SAMPLE_CALLCHAIN;
  CHECK_EQ(persistent_command("lasting=marker,pages=64"), 0);
  for (int cpu = 0; cpu < kCpus; ++cpu) {
    const Scope family = Scope::of_task(0, cpu);
    all.emplace_back(Event(inherited, family), cpu, 256, true).add_timer(family);
    // Small, so that it is often full. On one CPU, the tracers fire in the middle of its records.
    const Lasting& chained = all.emplace_back(Event(general, family), cpu, 8);
    if (cpu == 1) chained.event.control(PERF_EVENT_IOC_SET_BPF, bpf_faulting().get());
    const Scope wide = cpu % 2 ? Scope::of_cgroup(cgroup.fd(), cpu) : Scope::of_cpu(cpu);
    all.emplace_back(Event(common_attr(), wide), cpu, 16).add_timer(wide);
    const std::string path = strf("/sys/kernel/tracing/persistent/lasting/cpu%d", cpu);
    all.emplace_back(Event(common_attr(), open_file(path, O_RDWR)), cpu, 64);
  }
}

uint64_t markers_sent() {
  return std::accumulate(std::begin(world().by_route), std::end(world().by_route), uint64_t{0});
}

// The name of something that has not succeeded yet, or null.
const char* still_to_do() {
  for (int deed = 0; deed < kDeeds; ++deed) {
    if (!world().done[deed]) return kDeedNames[deed];
  }
  for (size_t i = 0; i < all_routes().size(); ++i) {
    if (!world().by_route[i]) return all_routes()[i].name;
  }
  return world().checked_briefly ? nullptr : "reading a short-lived ring";
}

void read_until_done(std::list<Lasting>& all, uint64_t seconds, uint64_t markers) {
  const uint64_t start = monotonic_ns();
  uint64_t progress_at = start;
  uint64_t noted_at = start;
  for (uint64_t sent = 0;; usleep(10000)) {
    for (Lasting& each : all) drain(each.ring, each.event.attr(), each.checker);
    siginfo_t ended{};
    CHECK_EQ(waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT), 0);
    if (ended.si_pid) FAIL(strf("process %d ended early", ended.si_pid));

    const uint64_t now = monotonic_ns();
    const bool enough = now - start >= seconds * kSecond && sent >= markers;
    const char* const missing = still_to_do();
    if (enough && !missing) return;
    const uint64_t before = std::exchange(sent, markers_sent());
    if (sent != before && !enough) progress_at = now;
    if (now - progress_at > kPatience)
      FAIL(strf("no progress in %s", enough ? missing : "sending"));
    if (now - noted_at > 30 * kSecond) {
      noted_at = now;
      harness::note(strf("%lu s: %lu markers", (now - start) / kSecond, sent));
    }
  }
}

void settle_accounts(std::list<Lasting>& all) {
  uint64_t expected = world().to_all;
  uint64_t counted = 0;
  uint64_t written = 0;
  uint64_t lost = 0;
  uint64_t timer_samples = 0;
  for (Lasting& each : all) {
    drain(each.ring, each.event.attr(), each.checker);
    const Count count = each.event.count();
    if (each.checker.markers + count.lost != count.value) {
      FAIL(strf("listener %td: %lu written + %lu lost is not its count, %lu",
                &each.target - world().targets, each.checker.markers, count.lost, count.value));
    }
    if (each.target.exact) {
      expected += each.target.sent;
      counted += count.value;
    }
    written += each.checker.markers;
    lost += count.lost;
    timer_samples += each.checker.timer_samples;
  }
  CHECK_EQ(counted, expected);
  CHECK(written && lost && timer_samples);

  std::string text = strf("%lu markers sent:", markers_sent());
  for (size_t i = 0; i < all_routes().size(); ++i) {
    text += strf(" %s=%lu", all_routes()[i].name, world().by_route[i].load());
  }
  text += "\nraced against:";
  for (int deed = 0; deed < kDeeds; ++deed) {
    text += strf(" %s=%lu", kDeedNames[deed], world().done[deed].load());
  }
  harness::note(text + strf("\nlasting rings: %lu markers checked, %lu lost, %lu timer samples\n"
                            "short-lived rings: %lu markers checked",
                            written, lost, timer_samples, world().checked_briefly.load()));
}

void run(uint64_t seconds, uint64_t markers) {
  const Cgroup cgroup;
  const Tracers tracers;
  std::list<Lasting> all;
  open_lasting(all, cgroup);

  // The senders outlive the others, who name them. The first is watched by a listener that
  // follows it from CPU to CPU, which it cannot inherit as a descriptor and so has to fetch.
  const Gate start;
  const Gate end;
  std::list<harness::Child> senders;
  const int follower = kFirstTargetFd + static_cast<int>(all.size());
  for (int i = 0; i < kSenders; ++i) {
    senders.emplace_back([&] {
      start.wait();
      CHECK_EQ(dup2(descriptor_of(getppid(), follower).get(), follower), follower);
      keep_sending(world().dice(i));
      end.wait();
    });
    const pid_t pid = senders.back().pid();
    world().senders[i] = world().senders[kSenders] = pid;
    if (i > 0) continue;
    all.emplace_back(Event(common_attr(), Scope::of_task(pid)), -1, 64)
        .add_timer(Scope::of_task(pid));
  }

  std::list<harness::Child> others;
  others.emplace_back([] { keep_forking(world().dice(10)); });
  others.emplace_back([&] { keep_moving(world().dice(11), cgroup); });
  others.emplace_back([] { keep_hotplugging(world().dice(12)); });
  others.emplace_back([&] { keep_churning(cgroup); });
  for (int i = 0; i < kSenders; ++i) start.open();

  CHECK_EQ(setpriority(PRIO_PROCESS, 0, -10), 0);  // so that most records are read, not lost
  read_until_done(all, seconds, markers);
  world().stop = true;
  alarm(kPatience / kSecond);
  for (harness::Child& other : others) other.join();
  for (int i = 0; i < kSenders; ++i) end.open();
  for (harness::Child& sender : senders) sender.join();
  settle_accounts(all);
  CHECK_EQ(persistent_command("-lasting"), 0);
}

// It watches its own progress, so the harness need not: this is as long as that can wait.
TEST_WITHIN(senders_against_everything, 200000) {
  const uint64_t markers = setting("MARKERS", 0, UINT64_MAX);
  const uint64_t seconds = setting("DURATION", markers ? 0 : 60, 86400);
  const uint32_t seed = seed_setting();
  harness::note(strf("SEED=%u", seed));
  const Leftovers leftovers;
  harness::require(online_cpus() == std::vector{0, 1, 2, 3}, "this test needs exactly 4 CPUs");
  for (int cpu = kFirstHotplugged; cpu < kCpus; ++cpu) set_cpu_online(cpu, true);

  CHECK_EQ(dup2(Fd(memfd_create("world", 0)).get(), kWorldFd), kWorldFd);
  CHECK_EQ(ftruncate(kWorldFd, sizeof(World)), 0);
  world().seed = seed;
  harness::in_child([&] { run(seconds, markers); });
  leftovers.check();
}

}  // namespace
}  // namespace stress
