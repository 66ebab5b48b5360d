// SPDX-License-Identifier: GPL-2.0
// The ways to send a marker, and the work of sending to listeners by one of them.
#pragma once

#include <vector>

#include "sink.hpp"

namespace bench {

// One of these, "prctl_fd", "syscall_fd" or "library" names a route.
constexpr const char* kRoutes[] = {"prctl", "syscall",    "ioctl",
                                   "write", "io_uring_1", "io_uring_32"};

// prctl, syscall and library send to all listeners and ignore `fd`.
Repeat sender(const std::string& route, int fd, uint64_t type, std::string_view data);

// Sends to the first sink, or to all if the route does, and expects every marker in each.
class Markers : public Work {
 public:
  Markers(const std::string& route, std::vector<Sink> sinks, size_t size = kPayloadSize,
          uint64_t type = kMarkerType);
  Markers(const std::string& route, const perf_event_attr& attr, const core::Scope& scope = {},
          size_t size = kPayloadSize, uint64_t type = kMarkerType);
  void check(size_t calls) override;

 protected:
  std::vector<Sink> sinks_;

 private:
  uint64_t type_;
  std::string expected_;
};

std::vector<Sink> open_sinks(size_t count, const perf_event_attr& attr,
                             const core::Scope& scope = {}, size_t size = kPayloadSize);

}  // namespace bench
