// SPDX-License-Identifier: GPL-2.0
// What rows set up around the call that they measure.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace bench {

// A private mapping below all others. The kernel's search for a mapping is longer the higher it
// lies, so a random address would make instruction counts vary.
class LowMapping {
 public:
  // Anonymous if `fd` is -1.
  LowMapping(size_t size, int protection, int fd = -1);
  LowMapping(const LowMapping&) = delete;
  LowMapping& operator=(const LowMapping&) = delete;
  ~LowMapping();
  [[nodiscard]] char* start() const { return start_; }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  char* start_;
  size_t size_;
};

// What a shell command prints. Throws if it fails.
std::string run_command(const std::string& command);

// A process that runs `body` until this object or this program goes.
class Bystander {
 public:
  explicit Bystander(const std::function<void()>& body);
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander();
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

// A new directory, removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/perf-bench-XXXXXX";
};

}  // namespace bench
