/* SPDX-License-Identifier: MIT */
/*
 * Counters of the calling thread, read without a system call where the machine allows it.
 *
 *   struct perf_counter *counter = perf_counter_open("cycles,instructions", 0);
 *   uint64_t values[2];
 *   int how = perf_counter_read(counter, values);
 *   printf("%s: %s\n", perf_counter_method(how), perf_counter_reason(how));
 *
 * A handle counts the thread that opened it. Any thread, a signal handler or a forked child may
 * read it. Reads do not change errno.
 */
#ifndef PERF_COUNTER_H
#define PERF_COUNTER_H

#include <stddef.h>
#include <stdint.h>

#include "perfrecord_version.h"

/* The most events in one handle. The PMU may have room for fewer. */
#define PERF_COUNTER_MAX 16

/* Flags for opening. */
#define PERF_COUNTER_OPEN_DISABLED 1u  /* count nothing before perf_counter_enable() */
#define PERF_COUNTER_OPEN_NO_DIRECT 2u /* always use read() */

/* What a read returns, unless it fails. Above 0 is why it used read(); the list may grow. */
enum perf_counter_how {
  PERF_COUNTER_DIRECT = 0,
  PERF_COUNTER_REQUESTED = 1,      /* PERF_COUNTER_OPEN_NO_DIRECT */
  PERF_COUNTER_UNSUPPORTED = 2,    /* a software event, or a PMU without user access */
  PERF_COUNTER_ACCESS_OFF = 3,     /* kernel.perf_user_access, or x86's rdpmc file, is 0 */
  PERF_COUNTER_NOT_SCHEDULED = 4,  /* disabled, or multiplexed out */
  PERF_COUNTER_OTHER_THREAD = 5,   /* the caller is not the thread that is counted */
  PERF_COUNTER_OTHER_PROCESS = 6,  /* the caller is a forked child */
  PERF_COUNTER_HYBRID = 7,         /* the thread may run on CPUs of several kinds */
  PERF_COUNTER_NO_CLOCK = 8,       /* scaling needs a clock that user space is not offered */
  PERF_COUNTER_NO_CONTROL_PAGE = 9 /* it could not be mapped */
};

struct perf_counter_value {
  uint64_t count;   /* as counted */
  uint64_t enabled; /* nanoseconds for which it should have counted */
  uint64_t running; /* nanoseconds for which it did */
  uint64_t scaled;  /* count * enabled / running, or 0 if it never ran */
};

struct perf_counter;
struct perf_event_attr;

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * `events` are libpfm4 names with commas between them; user mode is counted unless a name says
 * otherwise. They form one group, so they all count over the same time.
 * NULL and errno on failure, and perf_counter_error() explains.
 */
struct perf_counter* perf_counter_open(const char* events, unsigned flags);
/* The same from an array of attrs, each with its `size` set. `read_format` is ignored. */
struct perf_counter* perf_counter_open_attr(const struct perf_event_attr* attrs, size_t count,
                                            unsigned flags);
/* No other call on the handle may be under way. NULL is ignored. */
void perf_counter_close(struct perf_counter* counter);
/* Why this thread's last open failed. */
const char* perf_counter_error(void);

/* The number of events, which is the number of values that a read stores. */
size_t perf_counter_size(const struct perf_counter* counter);

/* These return an enum perf_counter_how, or -errno. */
int perf_counter_read(struct perf_counter* counter, uint64_t* values);
int perf_counter_read_scaled(struct perf_counter* counter, struct perf_counter_value* values);

/* 0 or -errno. */
int perf_counter_enable(struct perf_counter* counter);
int perf_counter_disable(struct perf_counter* counter);

/* For a read's result: "rdpmc" (x86-64), "mrs" (arm64), "read()", or "none" after an error. */
const char* perf_counter_method(int how);
/* For a read's result: why, and the cure if there is one. */
const char* perf_counter_reason(int how);

#pragma GCC visibility pop

#ifdef __cplusplus
}

#if __cplusplus >= 202002L && defined(__cpp_exceptions)

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

namespace perfrecord {

// N events that are read together. Failures throw std::system_error.
template <size_t N = 1>
class Counters {
 public:
  template <typename Value>
  struct Reading : std::array<Value, N> {
    int how;
    bool direct() const { return how == PERF_COUNTER_DIRECT; }
    const char* method() const { return perf_counter_method(how); }
    const char* reason() const { return perf_counter_reason(how); }
  };

  explicit Counters(const char* events, unsigned flags = 0)
      : handle_(perf_counter_open(events, flags)) {
    if (!handle_) fail(errno, perf_counter_error());
    if (perf_counter_size(get()) != N) fail(EINVAL, "Counters<N> needs exactly N event names");
  }

  Reading<uint64_t> read() const {
    Reading<uint64_t> reading;
    reading.how = check(perf_counter_read(get(), reading.data()));
    return reading;
  }
  Reading<perf_counter_value> read_scaled() const {
    Reading<perf_counter_value> reading;
    reading.how = check(perf_counter_read_scaled(get(), reading.data()));
    return reading;
  }
  void enable() { check(perf_counter_enable(get())); }
  void disable() { check(perf_counter_disable(get())); }
  perf_counter* get() const { return handle_.get(); }

 private:
  struct Close {
    void operator()(perf_counter* counter) const { perf_counter_close(counter); }
  };

  [[noreturn]] static void fail(int code, const char* what) {
    throw std::system_error(code, std::generic_category(), what);
  }
  static int check(int result) {
    if (result < 0) fail(-result, "cannot use a perf counter");
    return result;
  }

  std::unique_ptr<perf_counter, Close> handle_;
};

using Counter = Counters<1>;

}  // namespace perfrecord

#endif
#endif
#endif
