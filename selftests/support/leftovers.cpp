// SPDX-License-Identifier: GPL-2.0
#include "support/leftovers.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/listener.hpp"
#include "support/system.hpp"

namespace support {
namespace {

constexpr const char* kLimit = "/proc/sys/kernel/perf_event_persistent_kb";

// No file shows the charge, but the limit at which a definition succeeds does.
bool fits_within(long limit_kb) {
  const std::string old = read_file(kLimit);
  write_file(kLimit, std::to_string(limit_kb));
  const int result = persistent_command("leftovers=marker,pages=1");
  write_file(kLimit, old);
  if (result == -ENOMEM) return false;
  CHECK_EQ(result, 0);
  CHECK_EQ(persistent_command("-leftovers"), 0);
  return true;
}

}  // namespace

int persistent_command(std::string_view text) {
  const Fd file(open(kPersistentEvents, O_WRONLY | O_CLOEXEC));
  return file && write(file.get(), text.data(), text.size()) >= 0 ? 0 : -errno;
}

int persist_as(int fd, std::string_view name) {
  perf_event_persist argument{};
  name.copy(argument.name, sizeof argument.name);
  return ioctl(fd, PERF_EVENT_IOC_PERSIST, &argument) ? -errno : 0;
}

bool anybody_listens() {
  return read_file("/sys/bus/event_source/devices/marker/listening").find('\1') < 4;
}

Leftovers::Leftovers() {
  require_markers();
  require_root();
  harness::require(access(kPersistentEvents, W_OK) == 0,
                   "this test needs tracefs and CONFIG_PERF_PERSISTENT");
  names_ = read_file(kPersistentEvents);
  while (!fits_within(limit_kb_)) limit_kb_ += static_cast<long>(page_size() / 1024);
  listening_ = anybody_listens();
}

void Leftovers::check() const {
  CHECK_EQ(read_file(kPersistentEvents), names_);
  // io_uring lets go of its files a little later.
  CHECK(listening_ || eventually([] { return !anybody_listens(); }));
  CHECK(eventually([&] { return fits_within(limit_kb_); }));
  CHECK(!fits_within(limit_kb_ - 1));  // nothing was refunded twice
}

}  // namespace support
