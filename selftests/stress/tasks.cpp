// SPDX-License-Identifier: GPL-2.0
// The senders, and what happens to them: fork, exec, exit, migration, cgroups and CPU hotplug.
#include <sched.h>

#include <algorithm>
#include <thread>

#include "world.hpp"

namespace stress {

using namespace support;

namespace {

const Route& route_among(Dice& dice, unsigned routes) {
  for (;;) {
    if (const Route& route = dice.among(all_routes()); route.is(routes)) return route;
  }
}

void send_a_few(Dice dice) {
  Sender sender(dice);
  for (int left = 1 + dice.below(20); left--;) sender.send();
}

}  // namespace

bool succeeded(const char* what, long result, std::initializer_list<int> allowed) {
  const int error = errno;
  if (result < 0 && std::find(allowed.begin(), allowed.end(), error) == allowed.end()) {
    FAIL(strf("%s: %s", what, strerror(error)));
  }
  return result >= 0;
}

Sender::Sender(Dice& dice) : dice_(dice) {
  stamp_.stream = world().streams++;
  stamp_.pid = getpid();
  stamp_.tid = gettid();
}

// Returns 0 or -1, with errno.
int Sender::send(const Route& route, int fd, uint64_t listener) {
  ++stamp_.sequence;
  stamp_.listener = listener;
  stamp_.type = route.is(kWrites) ? kWriteType : dice_.word() | 1;
  const size_t most = dice_.one_in(200)  ? PERF_MARKER_MAX_SIZE - sizeof stamp_
                      : dice_.one_in(10) ? 500
                                         : 40;
  stamp_payload(payload_, stamp_, dice_.below(most + 1));
  const int result = route.send(fd, stamp_.type, payload_);
  if (result == 0 || result == -ENOSPC) ++world().by_route[&route - all_routes().data()];
  errno = -result;
  return result ? -1 : 0;
}

void Sender::send() {
  if (dice_.one_in(2)) {
    succeeded("a marker to all", send(route_among(dice_, kToEveryone), -1, kAnyListener), {});
    ++world().to_all;
    return;
  }
  // Mostly to this CPU, because an emulator makes calls to another one very slow.
  const size_t count = world().target_count;
  const int cpu = sched_getcpu();
  size_t index = dice_.below(count);
  if (!dice_.one_in(32)) {
    while (world().targets[index].cpu != cpu) index = (index + 1) % count;
  }
  Target& target = world().targets[index];
  const Route& route = route_among(dice_, kToDescriptor);
  const int result = send(route, kFirstTargetFd + static_cast<int>(index), target.id);
  const int offline = target.cpu >= kFirstHotplugged ? ENODEV : ENOSPC;
  if (succeeded(route.name, result, {ENOSPC, offline}) || errno == ENOSPC) ++target.sent;
}

void Sender::send_to_slot(int fd) {
  const Route& route = route_among(dice_, kToDescriptor);
  succeeded(route.name, send(route, fd, kAnyListener), {ENOSPC, ENODEV, ESRCH, EINVAL});
}

void keep_sending(Dice dice) {
  Sender sender(dice);
  while (!world().stop) {
    sender.send();
    // So that some markers find their listener's task asleep.
    if (dice.one_in(2000)) usleep(1000);
  }
}

HELPER(stress_after_exec) {
  send_a_few(world().dice(atoi(argv[1])));
  return 0;
}

void keep_forking(Dice dice) {
  while (!world().stop) {
    const uint32_t part = dice.below(INT32_MAX);
    const bool exec = dice.one_in(8);
    harness::Child child([&] {
      std::thread thread(send_a_few, world().dice(part + 1));
      send_a_few(world().dice(part));
      thread.join();
      if (exec) exec_helper("stress_after_exec", std::to_string(part));
    });
    world().senders[kSenders] = child.pid();
    child.join();
    ++world().done[exec ? kExec : kFork];
  }
}

void keep_moving(Dice dice, const Cgroup& cgroup) {
  for (; !world().stop; usleep(dice.below(10000))) {
    const pid_t pid = world().senders[dice.below(kSenders)];
    if (dice.one_in(8)) {
      dice.one_in(2) ? cgroup.enter(pid) : Cgroup::leave(pid);
      ++world().done[kCgroupMove];
      continue;
    }
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(dice.below(kCpus), &set);
    world().done[kMigrate] +=
        succeeded("sched_setaffinity", sched_setaffinity(pid, sizeof set, &set), {EINVAL});
  }
}

void keep_hotplugging(Dice dice) {
  const auto rest = [&](uint32_t most_ms) {
    for (int left = dice.below(most_ms / 20); left-- && !world().stop;) usleep(20000);
  };
  for (rest(4000); !world().stop; rest(2000)) {
    const std::string online = strf("/sys/devices/system/cpu/cpu%d/online",
                                    kFirstHotplugged + dice.below(kCpus - kFirstHotplugged));
    write_file(online, "0");
    rest(200);
    write_file(online, "1");
    ++world().done[kHotplug];
  }
}

}  // namespace stress
