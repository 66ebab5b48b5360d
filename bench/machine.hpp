// SPDX-License-Identifier: GPL-2.0
// The machine that the benchmark runs on.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace bench {

// "tcg", "tcg-icount" or "kvm" as qemu/run announces it, and otherwise "native".
std::string accelerator();
bool emulated();
bool counts_instructions();

// Throws unless a loop of known length takes as many nanoseconds as it has instructions.
void check_instruction_clock();

// The CPUs that this program was started with. Rows run on the first.
const std::vector<int>& cpus();
void pin_to(int cpu);

// Where tracefs is mounted. Calls require().
std::string tracefs();

// What a reader needs to know to judge the results.
std::map<std::string, std::string> describe_machine();
std::string describe_config();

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
