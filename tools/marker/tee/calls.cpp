// SPDX-License-Identifier: GPL-2.0
// Copies what bypasses stdio, and sends an unfinished line before its descriptor or process goes.
#include <alloca.h>
#include <sys/uio.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "marker/tee/tee.hpp"

// With flag 0 it is vasprintf(). Fortified callers pass their own flag, and keep their checks.
// Only glibc has the fortified calls, and the library must load in a musl program too.
extern "C" [[gnu::weak]] int __vasprintf_chk(char** text, int flag, const char* format,
                                             va_list list) noexcept;

namespace tee_library {
namespace {

// Copies a message that libc is about to format and write by a way of its own.
template <typename Copy>
void copy_formatted(int flag, const char* format, va_list list, Copy copy_text) {
  if (!listening()) return;
  const KeepErrno keep;
  va_list again;
  va_copy(again, list);
  char* text = nullptr;
  const int size = __vasprintf_chk ? __vasprintf_chk(&text, flag, format, again)
                                   : vasprintf(&text, format, again);
  va_end(again);
  if (size < 0) return;
  copy_text(std::string_view(text, size));
  free(text);
}

// Calls `exec` with execl()'s arguments as an array; `list` is then at what follows them.
template <typename Exec>
int with_argv(const char* first, va_list& list, Exec exec) {
  va_list counting;
  va_copy(counting, list);
  size_t count = 1;
  for (const char* word = first; word; word = va_arg(counting, const char*)) ++count;
  va_end(counting);
  auto** const argv = static_cast<const char**>(alloca(count * sizeof(char*)));
  argv[0] = first;
  for (size_t i = 1; i < count; ++i) argv[i] = va_arg(list, const char*);
  return exec(const_cast<char* const*>(argv));
}

}  // namespace

using Strings = char* const*;

REPLACE(ssize_t, write, (int fd, const void* data, size_t size)) {
  const ssize_t written = NEXT(write)(fd, data, size);
  if (written > 0) copy(fd, {static_cast<const char*>(data), static_cast<size_t>(written)});
  return written;
}

REPLACE(ssize_t, writev, (int fd, const iovec* parts, int count)) {
  const ssize_t written = NEXT(writev)(fd, parts, count);
  for (size_t left = is_log(fd) && written > 0 ? written : 0; left; ++parts) {
    const size_t size = std::min(left, parts->iov_len);
    copy(fd, {static_cast<const char*>(parts->iov_base), size});
    left -= size;
  }
  return written;
}

// Whether these go through a FILE depends on glibc's version, hence the Mute.
template <typename Print>
int print_to(int fd, int flag, const char* format, va_list list, Print print) {
  if (!is_log(fd)) return print();
  copy_formatted(flag, format, list, [fd](std::string_view text) { copy(fd, text); });
  const Mute mute;
  return print();
}

template <typename Log>
void log_with(int priority, int flag, const char* format, va_list list, Log log) {
  if (LOG_MASK(LOG_PRI(priority)) & setlogmask(0)) copy_formatted(flag, format, list, copy_message);
  const Mute mute;  // LOG_PERROR repeats the message on descriptor 2
  log();
}

REPLACE(int, vdprintf, (int fd, const char* format, va_list list)) {
  return print_to(fd, 0, format, list, [&] { return NEXT(vdprintf)(fd, format, list); });
}

REPLACE(int, __vdprintf_chk, (int fd, int flag, const char* format, va_list list)) {
  return print_to(fd, flag, format, list,
                  [&] { return NEXT(__vdprintf_chk)(fd, flag, format, list); });
}

REPLACE(void, vsyslog, (int priority, const char* format, va_list list)) {
  log_with(priority, 0, format, list, [&] { NEXT(vsyslog)(priority, format, list); });
}

REPLACE(void, __vsyslog_chk, (int priority, int flag, const char* format, va_list list)) {
  log_with(priority, flag, format, list, [&] {
    NEXT(__vsyslog_chk)(priority, flag, format, list);
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own
#define FINISH_BEFORE(Result, name, parameters, arguments, finishing) \
  REPLACE(Result, name, parameters) {                                 \
    finishing;                                                        \
    return NEXT(name) arguments;                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
EXPORT_VARIADIC(int, dprintf, (int fd, const char* format, ...), tee_vdprintf(fd, format, list))
EXPORT_VARIADIC(int, __dprintf_chk, (int fd, int flag, const char* format, ...),
                tee___vdprintf_chk(fd, flag, format, list))

EXPORT_VARIADIC(void, syslog, (int priority, const char* format, ...),
                tee_vsyslog(priority, format, list))
EXPORT_VARIADIC(void, __syslog_chk, (int priority, int flag, const char* format, ...),
                tee___vsyslog_chk(priority, flag, format, list))

FINISH_BEFORE(int, close, (int fd), (fd), finish(fd))
FINISH_BEFORE(int, dup2, (int from, int to), (from, to), finish(to))
FINISH_BEFORE(int, dup3, (int from, int to, int flags), (from, to, flags), finish(to))
FINISH_BEFORE(void, _exit, (int status), (status), finish_all())
FINISH_BEFORE(void, _Exit, (int status), (status), finish_all())
FINISH_BEFORE(void, quick_exit, (int status), (status), stop_holding())
FINISH_BEFORE(void, abort, (), (), finish_all())
FINISH_BEFORE(int, execv, (const char* path, Strings argv), (path, argv), finish_all())
FINISH_BEFORE(int, execvp, (const char* file, Strings argv), (file, argv), finish_all())
FINISH_BEFORE(int, execve, (const char* path, Strings argv, Strings env), (path, argv, env),
              finish_all())
FINISH_BEFORE(int, execvpe, (const char* file, Strings argv, Strings env), (file, argv, env),
              finish_all())
FINISH_BEFORE(int, fexecve, (int fd, Strings argv, Strings env), (fd, argv, env), finish_all())

// `format` is argv[0] here.
EXPORT_VARIADIC(int, execl, (const char* path, const char* format, ...),
                with_argv(format, list, [&](Strings argv) { return tee_execv(path, argv); }))
EXPORT_VARIADIC(int, execlp, (const char* file, const char* format, ...),
                with_argv(format, list, [&](Strings argv) { return tee_execvp(file, argv); }))
EXPORT_VARIADIC(int, execle, (const char* path, const char* format, ...),
                with_argv(format, list, [&](Strings argv) {
                  return tee_execve(path, argv, va_arg(list, Strings));
                }))
// clang-format on

}  // namespace tee_library
