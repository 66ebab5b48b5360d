// SPDX-License-Identifier: MIT
#include "core/sys.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <system_error>

namespace perfrecord::core {

void throw_errno(const std::string& what, int code) {
  throw Error(code, what + ": " + std::generic_category().message(code));
}

std::string strf(const char* format, ...) {
  // Callers build throw_errno()'s message with this, in no set order with reading errno.
  const int saved = errno;
  va_list args;
  va_start(args, format);
  const int size = vsnprintf(nullptr, 0, format, args);
  va_end(args);
  std::string text(size > 0 ? size : 0, '\0');
  va_start(args, format);
  vsnprintf(text.data(), text.size() + 1, format, args);
  va_end(args);
  errno = saved;
  return text;
}

void Fd::reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

Fd open_file(const std::string& path, int flags, int mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) throw_errno("cannot open " + path);
  return fd;
}

std::string read_file(const std::string& path) {
  const Fd fd = open_file(path, O_RDONLY);
  std::string text;
  char chunk[16384];
  while (const ssize_t got = read(fd.get(), chunk, sizeof chunk)) {
    if (got > 0) text.append(chunk, got);
    if (got < 0 && errno != EINTR) throw_errno("cannot read " + path);
  }
  return text;
}

void write_all(int fd, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t put = write(fd, bytes.data(), bytes.size());
    if (put > 0) bytes.remove_prefix(put);
    if (put < 0 && errno != EINTR) throw_errno("cannot write " + name);
  }
}

void write_file(const std::string& path, std::string_view text) {
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), text, path);
}

std::vector<int> parse_cpu_list(std::string_view list) {
  constexpr int kMaxCpu = 65535;
  std::vector<int> cpus;
  const char* at = list.data();
  const char* const end = at + list.size();
  const auto number = [&] {
    int value = -1;
    at = std::from_chars(at, end, value).ptr;
    if (value < 0 || value > kMaxCpu) throw Error(EINVAL, "bad CPU list: expected 0-2,5");
    return value;
  };
  while (at != end && *at != '\n') {
    const int first = number();
    int last = first;
    if (at != end && *at == '-') {
      ++at;
      last = number();
    }
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
    if (at != end && *at == ',') ++at;
  }
  return cpus;
}

std::vector<int> online_cpus() {
  return parse_cpu_list(read_file("/sys/devices/system/cpu/online"));
}

std::vector<int> present_cpus() {
  return parse_cpu_list(read_file("/sys/devices/system/cpu/present"));
}

std::vector<int> possible_cpus() {
  return parse_cpu_list(read_file("/sys/devices/system/cpu/possible"));
}

uint64_t clock_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

size_t page_size() {
  return sysconf(_SC_PAGESIZE);
}

bool raise_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur == limit.rlim_max) return false;
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

}  // namespace perfrecord::core
