// SPDX-License-Identifier: GPL-2.0
// Payloads that are not simply there to be read.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/swap.h>

#include <thread>

#include "support/routes.hpp"
#include "support/stalled.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

bool swapped_out(const char* page) {
  uint64_t entry = 0;
  const auto offset = static_cast<off_t>(reinterpret_cast<uintptr_t>(page) / page_size() * 8);
  CHECK_EQ(pread(open_file("/proc/self/pagemap", O_RDONLY).get(), &entry, 8, offset), 8);
  return entry >> 62 & 1;
}

}  // namespace

ROUTE_TEST(an_unreadable_payload_leaves_no_record, kEveryRoute) {
  Listener listener;
  char* const hole = map_pages(3) + 2 * page_size();
  CHECK_EQ(mprotect(hole, page_size(), PROT_NONE), 0);
  for (const size_t size : {1, 16, 5000}) {
    CHECK_EQ(route.send(listener.fd(), 7, {hole, size}), -EFAULT);
    CHECK_EQ(route.send(listener.fd(), 7, {hole - size + 1, size}), -EFAULT);  // the last byte
  }
  CHECK_EQ(listener.ring().head(), 0);
  CHECK_EQ(listener.count().value, 0);
  CHECK_EQ(listener.count().lost, 0);

  // Nothing past the end is read, not even to look for a NUL.
  memset(hole - 3, 'z', 3);
  route.say(listener, {hole - 3, 3});
  CHECK_EQ(listener.one().text(), "zzz");
}

ROUTE_TEST(an_empty_payload_needs_no_address, kEveryRoute & ~kWritev) {
  Listener listener;
  CHECK_EQ(route.send(listener.fd(), 7, {}), 0);
  CHECK_EQ(listener.one().data, "");
}

ROUTE_TEST(untouched_pages_are_fine, kEveryRoute) {
  Listener listener;
  CHECK_EQ(route.send(listener.fd(), 7, {map_pages(3) + 9, 2 * page_size()}), 0);
  CHECK_EQ(listener.one().data, std::string(2 * page_size(), '\0'));

  write_file("payload", pattern(5000));
  const void* const file =
      mmap(nullptr, 5000, PROT_READ, MAP_PRIVATE, open_file("payload", O_RDONLY).get(), 0);
  CHECK(file != MAP_FAILED);
  CHECK_EQ(route.send(listener.fd(), 7, {static_cast<const char*>(file), 5000}), 0);
  CHECK_EQ(listener.one().data, pattern(5000));
}

ROUTE_TEST(the_payload_may_lie_in_the_ring_itself, kEveryRoute) {
  Listener listener;
  route.say(listener, "first");
  const std::string record = *listener.one().bytes;
  const char* const data = reinterpret_cast<char*>(listener.ring().control()) + page_size();
  CHECK_EQ(route.send(listener.fd(), 7, {data, record.size()}), 0);
  CHECK_EQ(listener.one().data, record);
}

TEST(swapped_out_pages_are_fine) {
  require_markers();
  require_root();
  constexpr const char* kDisk = "/dev/ram0";
  constexpr uint32_t kPages = 64;
  const std::string blank(kPages * page_size(), '\0');
  std::string area = blank;
  Fd disk(open(kDisk, O_RDWR | O_EXCL | O_CLOEXEC));
  harness::require(disk && read(disk.get(), area.data(), area.size()) > 0 && area == blank,
                   "this test needs a blank, unused /dev/ram0 (CONFIG_BLK_DEV_RAM) to swap to");
  area.replace(1024, 8, bytes_of(uint32_t{1}) + bytes_of(kPages - 1));  // version, last page
  area.replace(page_size() - 10, 10, "SWAPSPACE2");
  CHECK_EQ(pwrite(disk.get(), area.data(), area.size(), 0), area.size());
  disk.reset();
  CHECK_EQ(swapon(kDisk, 0), 0);

  // In a child, so that the disk is handed back even after a failure.
  const int status = harness::Child([] {
                       pin_to();
                       Listener listener;
                       for (const Route& route : all_routes()) {
                         char* const page = map_pages(1);
                         const std::string payload = pattern(1000, route.kind);
                         payload.copy(page, payload.size());
                         CHECK(eventually([&] {
                           return !madvise(page, page_size(), MADV_PAGEOUT) && swapped_out(page);
                         }));
                         CHECK_EQ(route.send(listener.fd(), 7, {page, payload.size()}), 0);
                         CHECK_EQ(listener.one().data, payload);
                       }
                     }).wait();
  CHECK_EQ(swapoff(kDisk), 0);
  write_all(open_file(kDisk, O_WRONLY).get(), blank, kDisk);
  CHECK_EQ(status, 0);
}

// A sender can stall in its page fault for ever, so it must hold no lock and no room in the ring.
ROUTE_TEST(a_stalled_sender_holds_nobody_up, kEveryRoute) {
  const StalledPage late;
  Listener listener(inherited_attr(), Scope::of_task(0, pin_to()));
  std::thread sender([&] { route.say(listener, {late.address(), 4}); });
  late.await_fault();

  listener.disable();
  listener.enable();
  listener.control(PERF_EVENT_IOC_ENABLE_UEVENT, 0);
  route.say(listener, "meanwhile");
  CHECK_EQ(listener.texts(), Texts{"meanwhile"});

  late.release("late");
  sender.join();
  CHECK_EQ(listener.texts(), Texts{"late"});
}

// Each CPU keeps one buffer for large payloads, and here a stalled sender has it.
ROUTE_TEST(a_stalled_large_payload_is_not_mixed_with_the_next, kEveryRoute) {
  const StalledPage late;
  Listener listener(inherited_attr(), Scope::of_task(0, pin_to()));
  const std::string first = pattern(1000, 1), second = pattern(2000, 2);
  std::thread sender([&] { route.say(listener, {late.address(), first.size()}); });
  late.await_fault();
  route.say(listener, second);
  late.release(first);
  sender.join();
  route.say(listener, second);
  CHECK_EQ(listener.texts(), (Texts{second, first, second}));
}

#ifdef __x86_64__
TEST(a_stack_dump_at_the_end_of_the_address_space_is_whole_words) {
  Listener listener(stateful_attr());
  constexpr uintptr_t kEnd = (1UL << 47) - 4096;
  for (const uintptr_t stack : {kEnd - 3, kEnd - 21}) {
    long result = __NR_perf_marker;
    register long target asm("r10") = kToAll;
    uintptr_t swapped = stack;
    asm volatile("xchg %1, %%rsp; syscall; xchg %1, %%rsp"
                 : "+a"(result), "+b"(swapped)
                 : "D"(0L), "S"(3L), "d"("end"), "r"(target)
                 : "rcx", "r11", "memory");
    CHECK_EQ(result, 0);
    const Heard marker = listener.one();
    CHECK_EQ(marker.bytes->size() % 8, 0);
    CHECK_EQ(marker.text(), "end");
  }
}
#endif
