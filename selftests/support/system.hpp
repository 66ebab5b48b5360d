// SPDX-License-Identifier: GPL-2.0
// Changes to the test's process and to the machine. The machine's are undone after the test,
// even if it fails or hangs.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>

#include "core/sys.hpp"

namespace support {

constexpr uid_t kNobody = 65534;

void require_root();

// Becomes `user`, with a group of the same number and no capability but those in the mask, for
// example 1ULL << CAP_PERFMON. There is no way back, so use harness::in_child() where need be.
void become_unprivileged(uid_t user = kNobody, uint64_t capabilities = 0);

// The number of the `index`th online CPU; requires that there is one.
int nth_cpu(size_t index);

// Moves the calling thread to `cpu`, keeps it there and returns `cpu`.
int pin_to(int cpu = nth_cpu(0));

void in_thread(const std::function<void()>& body);

// Runs `body` as process 1 of a new pid namespace, inside the other new namespaces in `flags`.
void in_pid_namespace(const std::function<void()>& body, int flags = 0);

uint64_t monotonic_ns();

// Writes a file in /proc or /sys, and puts its old text back after the test.
void set_file(const std::string& path, const std::string& value);
// For example set_sysctl("kernel.perf_event_paranoid", 2).
void set_sysctl(const std::string& name, long value);

void set_cpu_online(int cpu, bool online);

// A new cgroup of the unified hierarchy.
class Cgroup {
 public:
  explicit Cgroup(const Cgroup* parent = nullptr);
  [[nodiscard]] int fd() const { return directory_.get(); }
  void enter(pid_t pid = 0) const;
  static void leave(pid_t pid = 0);

 private:
  std::string path_;
  perfrecord::core::Fd directory_;
};

// One process or thread waits until another says go. Each open() lets one wait() through.
class Gate {
 public:
  Gate();
  void open() const;
  void wait() const;

 private:
  perfrecord::core::Fd count_;
};

// For what the kernel does a little later. False if it has not happened after many seconds.
bool eventually(const std::function<bool()>& holds);

// A duplicate of another process's descriptor.
perfrecord::core::Fd descriptor_of(pid_t pid, int fd);

// Clears close-on-exec and returns the number as text, for a helper's arguments.
std::string pass_on(int fd);

// Replaces the process with `program --helper NAME ARGUMENT`.
[[noreturn]] void exec_helper(const std::string& name, const std::string& argument = "");
[[noreturn]] void exec_helper_of(const std::string& program, const std::string& name,
                                 const std::string& argument = "");

// The path of a setuid-root copy of this program, which only kNobody's group can run.
std::string setuid_copy();

}  // namespace support
