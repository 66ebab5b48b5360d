// SPDX-License-Identifier: GPL-2.0
// Joins a process's output into lines and sends them.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <ctime>

#include "core/send.hpp"
#include "marker/lines.hpp"
#include "marker/tee/tee.hpp"

namespace tee_library {
namespace {

using marker_tool::LineSplitter;

void send(std::string_view line) {
  perfrecord::core::send_prctl(0, line);
}

struct Stream {
  std::atomic<bool> busy = false;
  LineSplitter lines{send};
};

constinit Stream streams[2];
std::atomic<const uint32_t*> listening_word;
std::atomic<bool> started;
std::atomic<bool> holding = true;
pid_t owner;  // a child of vfork() shares our memory, but the held lines are not its own

[[gnu::tls_model("initial-exec")]] thread_local int muted;
[[gnu::tls_model("initial-exec")]] thread_local bool inside;

// Runs `use` on the stream's held line, unless that could hang the program: a signal handler may
// have interrupted the thread that has it, or jumped away and left it taken for good.
template <typename Use>
bool with_lines(int fd, Use use) {
  constexpr int kTries = 2000;
  constexpr timespec kPause{0, 100'000};
  static std::atomic<bool> abandoned;
  if (inside) return false;
  Stream& stream = streams[fd - 1];
  inside = true;
  for (int tries = 0; stream.busy.exchange(true, std::memory_order_acquire); ++tries) {
    if (tries == kTries || abandoned) {
      abandoned = true;
      inside = false;
      return false;
    }
    syscall(SYS_nanosleep, &kPause, nullptr);  // libc's is a cancellation point
  }
  abandoned.store(false, std::memory_order_relaxed);
  use(stream.lines);
  stream.busy.store(false, std::memory_order_release);
  inside = false;
  return true;
}

void after_fork() {
  owner = getpid();
  for (Stream& stream : streams) {
    stream.lines.discard();
    stream.busy = false;
  }
}

}  // namespace

bool start() {
  if (started.exchange(true)) return listening_word != nullptr;
  const KeepErrno keep;
  const int fd = open("/sys/bus/event_source/devices/marker/listening", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  const void* const page = mmap(nullptr, sizeof(uint32_t), PROT_READ, MAP_SHARED, fd, 0);
  syscall(SYS_close, fd);
  static constexpr uint32_t kAlways = 1;
  owner = getpid();
  pthread_atfork(nullptr, nullptr, after_fork);
  listening_word = page == MAP_FAILED ? &kAlways : static_cast<const uint32_t*>(page);
  return true;
}

bool listening() {
  // Another library's constructor may log before ours has run.
  if (!started.load(std::memory_order_relaxed)) start();
  const uint32_t* const word = listening_word;
  return word && __atomic_load_n(word, __ATOMIC_RELAXED);
}

void copy(int fd, std::string_view bytes) {
  if (!is_log(fd) || muted || !listening()) return;
  const KeepErrno keep;
  if (!holding || !with_lines(fd, [&](LineSplitter& lines) { lines.feed(bytes); })) {
    LineSplitter::send_lines(send, bytes);
  }
}

void copy_message(std::string_view text) {
  const KeepErrno keep;
  if (listening()) LineSplitter::send_lines(send, text);
}

void finish(int fd) {
  if (!is_log(fd) || !listening_word || getpid() != owner) return;
  const KeepErrno keep;
  with_lines(fd, [](LineSplitter& lines) { lines.finish(); });
}

void stop_holding() {
  holding = false;
  finish_all();
}

Mute::Mute() {
  ++muted;
}

Mute::~Mute() {
  --muted;
}

}  // namespace tee_library
