// SPDX-License-Identifier: GPL-2.0
// The word in sysfs that says whether anybody listens.
#include <fcntl.h>
#include <sys/mman.h>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

constexpr const char* kPath = "/sys/bus/event_source/devices/marker/listening";

uint32_t read_word() {
  uint32_t word = 2;
  CHECK_EQ(read(open_file(kPath, O_RDONLY).get(), &word, sizeof word), sizeof word);
  return word;
}

void* map(int open_flags, int protection, int flags, size_t pages = 1, off_t offset = 0) {
  const Fd file(open(kPath, open_flags | O_CLOEXEC));
  return mmap(nullptr, pages * page_size(), protection, flags, file.get(), offset);
}

// An io_uring that an earlier test left can hold its listener a little longer.
const volatile uint32_t& quiet_word() {
  require_markers();
  harness::require(eventually([] { return read_word() == 0; }),
                   "this test needs a machine with no other listener");
  void* const page = map(O_RDONLY, PROT_READ, MAP_SHARED);
  CHECK(page != MAP_FAILED);
  return *static_cast<uint32_t*>(page);
}

void check_word(const volatile uint32_t& word, uint32_t expected) {
  CHECK_EQ(uint32_t{word}, expected);
  CHECK_EQ(read_word(), expected);
}

}  // namespace

TEST(is_1_while_any_listener_exists) {
  set_sysctl("kernel.perf_event_paranoid", 2);
  become_unprivileged();
  const volatile uint32_t& word = quiet_word();
  const Event other(software_attr());
  check_word(word, 0);

  perf_event_attr disabled = software_attr(PERF_COUNT_SW_USERSPACE_EVENT);
  disabled.disabled = 1;
  std::optional<Event> first(disabled);
  check_word(word, 1);
  std::optional<Event> second(marker_attr());
  check_word(word, 1);
  first.reset();
  check_word(word, 1);
  second.reset();
  check_word(word, 0);
}

TEST(copies_and_refused_listeners_leave_no_trace) {
  const volatile uint32_t& word = quiet_word();
  perf_event_attr bad = marker_attr();
  bad.config1 = 3;
  bad.config2 = 1;
  CHECK_EQ(open_error(bad), EINVAL);
  bad = marker_attr();
  bad.use_clockid = 1;  // refused only after the PMU has accepted it
  bad.clockid = CLOCK_PROCESS_CPUTIME_ID;
  CHECK_EQ(open_error(bad), EINVAL);
  check_word(word, 0);
  {
    const Event listener(inherited_attr());
    harness::in_child([] {});
    check_word(word, 1);
  }
  CHECK(eventually([&] { return word == 0; }));
}

TEST(a_mapped_ring_keeps_its_listener) {
  const volatile uint32_t& word = quiet_word();
  std::optional<Ring> ring(std::in_place, Event(marker_attr()).fd(), 1);
  check_word(word, 1);
  ring.reset();
  check_word(word, 0);
}

TEST(nobody_can_change_it_or_read_past_it) {
  require_markers();
  const Event listener(marker_attr());
  CHECK(map(O_RDWR, PROT_READ | PROT_WRITE, MAP_SHARED) == MAP_FAILED);
  CHECK(map(O_RDONLY, PROT_READ, MAP_SHARED, 2) == MAP_FAILED);
  CHECK(map(O_RDONLY, PROT_READ, MAP_SHARED, 1, page_size()) == MAP_FAILED);
  CHECK_EQ(write(Fd(open(kPath, O_WRONLY)).get(), "\0\0\0", 4), -1);

  const std::string expected = bytes_of(uint32_t{1}) + std::string(page_size() - 4, '\0');
  CHECK_EQ(read_file(kPath), expected);
  for (const int flags : {MAP_SHARED, MAP_PRIVATE}) {
    void* const page = map(O_RDONLY, PROT_READ, flags);
    CHECK(page != MAP_FAILED);
    CHECK_EQ(std::string_view(static_cast<char*>(page), page_size()), expected);
    CHECK_EQ(mprotect(page, page_size(), PROT_READ | PROT_WRITE), -1);
    CHECK(mremap(page, page_size(), 2 * page_size(), MREMAP_MAYMOVE) == MAP_FAILED);
  }
}
