// SPDX-License-Identifier: GPL-2.0
// The library that `perf marker tee` preloads. It lives inside other people's programs, so it needs
// only libc, keeps no descriptor open, leaves errno alone and never waits for long.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <string_view>

#include "api/keep_errno.hpp"

namespace tee_library {

using perfrecord::api::KeepErrno;

constexpr bool is_log(int fd) {
  return fd == 1 || fd == 2;
}

// False if markers have no route.
bool start();
bool listening();

// Takes bytes that went to `fd`. Safe in a signal handler, as are the next three.
void copy(int fd, std::string_view bytes);
// Sends text that is complete in itself.
void copy_message(std::string_view text);
// Sends what is held of a line that will not be continued.
void finish(int fd);
inline void finish_all() {
  finish(1);
  finish(2);
}
// From now on there is no later chance to send anything.
void stop_holding();

// While one exists, the thread's output is not copied.
class Mute {
 public:
  Mute();
  Mute(const Mute&) = delete;
  Mute& operator=(const Mute&) = delete;
  ~Mute();
};

struct EndList {
  va_list& list;
  ~EndList() { va_end(list); }
};

// The definition that ours hides. It is looked up at load time, because dlsym() is not safe in a
// signal handler, or at the first call if another library's constructor gets there before that.
template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}
  Function* get() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (!function) {
      const KeepErrno keep;
      function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_ = nullptr;
};

}  // namespace tee_library

// Begins a definition that takes the place of libc's `name`. The label keeps it apart from the
// macros, inline versions and redirections in libc's headers.
#define EXPORT(Result, name, parameters)                                             \
  extern "C" [[gnu::visibility("default")]] Result tee_##name parameters asm(#name); \
  Result tee_##name parameters

// The same, for one that calls libc's as NEXT(name).
#define REPLACE(Result, name, parameters)                                   \
  static constinit tee_library::Next<Result parameters> next_##name(#name); \
  [[gnu::constructor]] static void find_##name() {                          \
    next_##name.get();                                                      \
  }                                                                         \
  EXPORT(Result, name, parameters)
#define NEXT(name) next_##name.get()

// A whole definition, in which `list` holds the arguments that follow `format`.
#define EXPORT_VARIADIC(Result, name, parameters, call) \
  EXPORT(Result, name, parameters) {                    \
    va_list list;                                       \
    va_start(list, format);                             \
    const tee_library::EndList end{list};               \
    return call;                                        \
  }
