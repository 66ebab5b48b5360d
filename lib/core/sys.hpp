// SPDX-License-Identifier: MIT
// Descriptors, errors and small files: what every other part needs.
#pragma once

#include <cerrno>
#include <cstdint>
#include <ctime>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace perfrecord::core {

// what() is a whole message for a person; code() is the errno behind it.
class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// Throws "<what>: <strerror>".
[[noreturn]] void throw_errno(const std::string& what, int code = errno);

[[gnu::format(printf, 1, 2)]] std::string strf(const char* format, ...);

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// All of these throw Error. Descriptors are close-on-exec.
Fd open_file(const std::string& path, int flags, int mode = 0666);
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view text);
void write_all(int fd, std::string_view bytes, const std::string& name);

// "0-2,5" gives 0 1 2 5.
std::vector<int> parse_cpu_list(std::string_view list);
std::vector<int> online_cpus();
std::vector<int> present_cpus();
std::vector<int> possible_cpus();

size_t page_size();

uint64_t clock_ns(clockid_t clock);

// Raises the soft limit on descriptors to the hard one. False if it was there already.
bool raise_file_limit();

}  // namespace perfrecord::core
