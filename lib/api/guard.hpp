// SPDX-License-Identifier: MIT
// What stands between the C ABI and the code behind it, which throws.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <new>

#include "core/sys.hpp"

namespace perfrecord::api {

// Each thread's last error. It is not thread_local: dlopen() has little room for a library whose
// thread-local data a signal handler uses.
class Message {
 public:
  void set(const char* text);
  [[nodiscard]] const char* text() const;

 private:
  std::once_flag once_;
  std::atomic<bool> has_key_ = false;
  pthread_key_t key_ = 0;
};

// Runs `action`. Returns 0, or -errno with errno and `message` set.
template <typename Action>
int guard(Message& message, Action&& action) {
  const auto fail = [&](int code, const char* what) {
    message.set(what);
    return code;
  };
  int code = 0;
  try {
    action();
    return 0;
  } catch (const core::Error& error) {
    code = fail(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    code = fail(ENOMEM, "out of memory");
  } catch (const std::exception& error) {
    code = fail(EIO, error.what());
  }
  errno = code;
  return -code;
}

}  // namespace perfrecord::api
