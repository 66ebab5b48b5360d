// SPDX-License-Identifier: MIT
// The routes that need no library. Check markers_supported() first. All return 0 or -errno.
#pragma once

#include <perf_marker_abi.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string_view>

namespace perfrecord::core {

constexpr unsigned long kToAll = 0;

constexpr unsigned long to_fd(int fd) {
  return PERF_MARKER_TO_FD | static_cast<unsigned>(fd);
}

inline int send_prctl(uint64_t type, std::string_view data, unsigned long target = kToAll) {
  const auto narrow = static_cast<unsigned long>(type);  // a 32-bit program has no more room
  return prctl(PR_TRACE_UEVENT, narrow, data.size(), data.data(), target) < 0 ? -errno : 0;
}

inline int send_syscall(uint64_t type, std::string_view data, unsigned long target = kToAll) {
  return syscall(__NR_perf_marker, type, data.size(), data.data(), target) < 0 ? -errno : 0;
}

inline int send_ioctl(int fd, uint64_t type, std::string_view data) {
  if (data.size() > UINT32_MAX) return -EMSGSIZE;
  const perf_event_marker marker{type, static_cast<uint32_t>(data.size()), 0,
                                 reinterpret_cast<uintptr_t>(data.data())};
  return ioctl(fd, PERF_EVENT_IOC_MARKER, &marker) < 0 ? -errno : 0;
}

// The type is the one last set with PERF_EVENT_IOC_SET_MARKER_TYPE.
inline int send_write(int fd, std::string_view data) {
  const ssize_t put = write(fd, data.data(), data.size());
  if (put < 0) return -errno;
  return static_cast<size_t>(put) == data.size() ? 0 : -EIO;
}

}  // namespace perfrecord::core
