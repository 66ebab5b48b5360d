// SPDX-License-Identifier: GPL-2.0
// Finds what the kernel still holds after its users are gone.
#pragma once

#include <string>
#include <string_view>

namespace support {

constexpr const char* kPersistentEvents = "/sys/kernel/tracing/persistent_events";

// Writes `text` to persistent_events. 0 or -errno.
int persistent_command(std::string_view text);

// PERF_EVENT_IOC_PERSIST. 0 or -errno.
int persist_as(int fd, std::string_view name);

// The word in sysfs.
bool anybody_listens();

// Notes the persistent events, the memory charged for them and whether anybody listens.
class Leftovers {
 public:
  Leftovers();
  // Fails the test unless all of that comes back to what it was.
  void check() const;

 private:
  std::string names_;
  bool listening_;
  long limit_kb_ = 0;  // the least that leaves room for one more small event
};

}  // namespace support
