// SPDX-License-Identifier: GPL-2.0
// What a reader, or many events, may cost the rest of the machine.
#include <sys/resource.h>
#include <sys/syscall.h>

#include <thread>

#include "guest/persistent/fixture.hpp"
#include "support/stalled.hpp"

using namespace persistent;

namespace {

// `call` stalls in a copy to or from its argument. A kernel that waits for it fails by the time
// limit.
void check_nobody_waits(int role, const std::function<long(int fd, char* buffer)>& call) {
  pin_to(nth_cpu(0));
  const int cpu = nth_cpu(1);
  const Name name = define(kTracepoint), other = define();
  const Tap reader(name, cpu, role);
  const StalledPage page;
  long result = -1;
  std::thread stalled([&] { result = call(reader.fd(), page.address()); });
  page.await_fault();

  CHECK_EQ(open_error(software_attr(), Scope::of_cpu(cpu)), 0);
  other.remove();
  set_cpu_online(cpu, false);
  set_cpu_online(cpu, true);

  page.release("pid != 1");
  stalled.join();
  CHECK_LE(0, result);
}

// Removing `name` has to wait for `call`, which stalls with a lock that perf or the VFS holds.
void check_readers_go_on(const Name& name, const std::function<long(char* buffer)>& call,
                         const std::function<void()>& meanwhile) {
  const Name other = define();
  const StalledPage page;
  std::thread stalled([&] { CHECK_LT(0, call(page.address())); });
  page.await_fault();
  std::thread remover([&] { name.remove(); });

  CHECK(eventually([&] { return listing().find(name.str() + "=") == std::string::npos; }));
  Tap consumer(other, pin_to(), kConsumer);
  say("heard");
  CHECK_EQ(consumer.take(), Texts{"heard"});
  meanwhile();

  page.release();
  stalled.join();
  remover.join();
}

long switches() {
  rusage usage{};
  CHECK_EQ(getrusage(RUSAGE_THREAD, &usage), 0);
  return usage.ru_nvcsw;
}

}  // namespace

TEST(a_stalled_read_holds_nobody_up) {
  check_nobody_waits(kObserver, [](int fd, char* to) { return read(fd, to, 64); });
}

TEST(a_stalled_request_for_the_id_holds_nobody_up) {
  check_nobody_waits(kObserver, [](int fd, char* to) { return ioctl(fd, PERF_EVENT_IOC_ID, to); });
}

TEST(a_stalled_filter_holds_nobody_up) {
  check_nobody_waits(kConsumer,
                     [](int fd, char* from) { return ioctl(fd, PERF_EVENT_IOC_SET_FILTER, from); });
}

TEST(a_watched_task_that_stalls_holds_no_reader_up) {
  const int cpu = pin_to();
  const Name name;
  const Child watched([] { pause(); });
  const Listener persisted(marker_attr(), Scope::of_task(watched.pid(), cpu));
  CHECK_EQ(name.adopt(persisted), 0);
  const Event own(software_attr(), Scope::of_task(watched.pid()));
  const auto hung_up = [&] { return poll_now(persisted.fd()) & POLLHUP; };
  // Until the removal has stopped the event, the ring must not claim to have ended.
  check_readers_go_on(
      name, [&](char* to) { return read(own.fd(), to, 64); }, [&] { CHECK(!hung_up()); });
  CHECK(hung_up());
}

TEST(a_stalled_listing_of_its_folder_holds_no_reader_up) {
  const Name name = define();
  const Fd folder = open_file(name.path(), O_RDONLY | O_DIRECTORY);
  check_readers_go_on(
      name, [&](char* to) { return syscall(SYS_getdents64, folder.get(), to, 1024); }, [] {});
}

TEST(a_reader_reads_what_the_creator_does_in_every_format) {
  const int cpu = pin_to();
  for (uint64_t format = 0; format < 2 * PERF_FORMAT_LOST; ++format) {
    perf_event_attr attr = marker_attr();
    attr.read_format = format;
    const Listener creator(attr, Scope::of_cpu(cpu), 1);
    const Name name;
    CHECK_EQ(name.adopt(creator), 0);
    say_numbers(300);
    creator.disable();
    const auto read_from = [](int fd, size_t room) {
      std::string bytes(room, '\0');
      const ssize_t got = read(fd, bytes.data(), room);
      return got < 0 ? strf("errno %d", errno) : bytes.substr(0, got);
    };
    const Tap observer(name, cpu);
    for (const size_t room : {0, 16, 40, 100}) {
      CHECK_EQ(read_from(observer.fd(), room), read_from(creator.fd(), room));
    }
    name.remove();
  }
}

// Going to sleep is itself a record, which the full ring loses.
TEST(a_poll_on_a_full_ring_sleeps) {
  const int cpu = pin_to();
  const Name name = define("sched:sched_switch,pages=1");
  while (!name.ring(cpu).lost) usleep(100);
  const Tap observer(name, cpu);
  CHECK_EQ(poll_now(observer.fd()), POLLIN);

  const long before = switches();
  pollfd waiting{observer.fd(), POLLIN, 0};
  CHECK_EQ(poll(&waiting, 1, 500), 0);
  CHECK_LE(switches() - before, 3);
}

TEST(a_poller_that_slept_through_losses_wakes_for_the_next_record) {
  const int cpu = pin_to();
  const Name name = define("marker,pages=1");
  say_numbers(static_cast<int>(page_size()) / 8);
  Tap consumer(name, cpu, kConsumer);
  const Tap observer(name, cpu);
  CHECK_EQ(poll_now(observer.fd()), POLLIN);
  Child poller([&] { CHECK_EQ(poll_for_ever(observer.fd()), POLLIN); });
  await_sleep(poller.pid());
  say("lost");
  consumer.take();
  say("kept");
  poller.join();
}

// A listener's control page is updated each time that perf schedules it in.
TEST_WITHIN(a_returning_cpu_schedules_each_event_once, 300) {
  pin_to(nth_cpu(0));
  const int cpu = nth_cpu(1);
  const Name first = define("marker,pages=1");
  std::vector<Name> others(40);
  for (const Name& name : others) CHECK_EQ(command(name.str() + "=marker,pages=1"), 0);
  Tap tap(first, cpu);
  set_cpu_online(cpu, false);
  const uint32_t before = tap.ring().control()->lock;
  set_cpu_online(cpu, true);
  CHECK_EQ(tap.ring().control()->lock - before, 2);
}
