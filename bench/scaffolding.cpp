// SPDX-License-Identifier: GPL-2.0
#include "scaffolding.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "core/sys.hpp"

namespace bench {

namespace core = perfrecord::core;

LowMapping::LowMapping(size_t size, int protection, int fd) : size_(size) {
  void* const map = mmap(reinterpret_cast<void*>(1 << 28), size, protection,
                         MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  if (map == MAP_FAILED) core::throw_errno("cannot map memory");
  start_ = static_cast<char*>(map);
}

LowMapping::~LowMapping() {
  munmap(start_, size_);
}

std::string run_command(const std::string& command) {
  FILE* const pipe = popen(command.c_str(), "re");
  if (!pipe) core::throw_errno("cannot start a shell");
  std::string output;
  char buffer[4096];
  while (const size_t got = fread(buffer, 1, sizeof buffer, pipe)) output.append(buffer, got);
  if (pclose(pipe)) throw std::runtime_error("`" + command + "` failed: " + output);
  return output;
}

Bystander::Bystander(const std::function<void()>& body) {
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) core::throw_errno("cannot fork");
  if (pid_) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);
  for (;;) body();
}

Bystander::~Bystander() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

TemporaryDirectory::TemporaryDirectory() {
  if (!mkdtemp(path_.data())) core::throw_errno("cannot make a directory in /tmp");
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace bench
