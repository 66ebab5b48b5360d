// SPDX-License-Identifier: MIT
// The reading half of perf_counter.h.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "api/keep_errno.hpp"
#include "counter/cpu.hpp"
#include "counter/handle.hpp"

namespace perfrecord::counter {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// The short path: one counter, of a known width, read by its own thread at the first attempt.
// `Register` knows which indexes it can read.
template <typename Register, unsigned kWidth>
int read_one(perf_counter* counter, uint64_t* value) {
  uintptr_t owner;
  Page* page;
  uint32_t lock, index;
#ifdef __aarch64__
  // Compilers do not pair atomic or volatile loads.
  asm volatile("ldp %0, %1, [%2]" : "=r"(owner), "=r"(page) : "r"(counter) : "memory");
  if (owner != this_thread()) [[unlikely]]
    return read_any(counter, value);
  asm volatile("ldp %w0, %w1, [%2, %3]"
               : "=r"(lock), "=r"(index)
               : "r"(page), "i"(offsetof(perf_event_mmap_page, lock))
               : "memory");
#else
  owner = counter->owner.load(kRelaxed);
  if (owner != this_thread()) [[unlikely]]
    return read_any(counter, value);
  page = counter->pages[0];
  lock = page->lock;
  index = page->index;
#endif
  uint64_t count;
  const auto read_register = [&] { return Register::read(index); };
  if (!Register::accepts(index) || !try_count(*page, lock, kWidth, read_register, count))
      [[unlikely]] {
    return read_any(counter, value);
  }
  *value = count;
  return PERF_COUNTER_DIRECT;
}

#ifdef __aarch64__

template <uint32_t kIndex>
struct OneRegister {
  static bool accepts(uint32_t index) { return index == kIndex; }
  static uint64_t read(uint32_t) { return Cpu::counter<kIndex>(); }
};

template <unsigned kWidth, uint32_t... kN>
Reader reader_of_width(uint32_t index, std::integer_sequence<uint32_t, kN...>) {
  static constexpr Reader kReaders[] = {read_any, read_one<OneRegister<kN + 1>, kWidth>...};
  return kReaders[index <= sizeof...(kN) ? index : 0];
}

Reader reader_for(Page& page) {
  constexpr std::make_integer_sequence<uint32_t, Cpu::kInstructionIndex> kAll;
  if (page.pmc_width == 32) return reader_of_width<32>(page.index, kAll);
  return page.pmc_width == 64 ? reader_of_width<64>(page.index, kAll) : read_any;
}

#else

struct AnyRegister {
  static bool accepts(uint32_t index) { return !is_packed(index); }  // nor, so, index 0
  static uint64_t read(uint32_t index) { return Cpu::counter(index); }
};

Reader reader_for(Page& page) {
  if (page.pmc_width == 48) return read_one<AnyRegister, 48>;
  return page.pmc_width == 40 ? read_one<AnyRegister, 40> : read_any;
}

#endif

int try_direct(perf_counter* counter, bool timed, perf_counter_value* values) {
  if (counter->obstacle) return counter->obstacle;
  const uintptr_t owner = counter->owner.load(kRelaxed);
  if (owner == kForked) return PERF_COUNTER_OTHER_PROCESS;
  if (owner != this_thread()) return PERF_COUNTER_OTHER_THREAD;

  const int how = read_group({counter->pages, counter->size}, Cpu{}, timed, values);
  if (how != PERF_COUNTER_NOT_SCHEDULED) {
    counter->why_unscheduled.store(PERF_COUNTER_DIRECT, kRelaxed);
    return how;
  }
  // arm64 shows index 0 also while user access is off. Ask once in each spell, not at each read.
  if (counter->why_unscheduled.load(kRelaxed) == PERF_COUNTER_DIRECT) {
    counter->why_unscheduled.store(access_is_off() ? PERF_COUNTER_ACCESS_OFF : how, kRelaxed);
    counter->reader.store(read_any, kRelaxed);
  }
  return counter->why_unscheduled.load(kRelaxed);
}

int read_values(perf_counter* counter, bool timed, perf_counter_value* values) {
  const int how = try_direct(counter, timed, values);
  if (how == PERF_COUNTER_DIRECT) return how;
  const api::KeepErrno keep;
  std::fill_n(values, counter->size, perf_counter_value{});
  for (const Group& group : counter->groups) {
    if (const int error = group.read_and_merge(values)) return error;
  }
  return how;
}

}  // namespace

bool access_is_off() {
  const api::KeepErrno keep;
  for (const char* path : Cpu::kSwitches) {
    const core::Fd file(open(path, O_RDONLY | O_CLOEXEC));
    char first = 0;
    if (file && read(file.get(), &first, 1) == 1) return first == '0';
  }
  return false;
}

// Not inlined, so that the short readers need no stack frame.
[[gnu::noinline]] int read_any(perf_counter* counter, uint64_t* values) {
  perf_counter_value full[PERF_COUNTER_MAX];
  const int how = read_values(counter, false, full);
  if (how < 0) return how;
  for (size_t i = 0; i < counter->size; ++i) values[i] = full[i].count;
  if (how == PERF_COUNTER_DIRECT && counter->size == 1) {
    counter->reader.store(reader_for(*counter->pages[0]), kRelaxed);
  }
  return how;
}

}  // namespace perfrecord::counter

using namespace perfrecord::counter;

int perf_counter_read(perf_counter* counter, uint64_t* values) {
#ifdef __aarch64__
  // A tail call goes through x16, so loading straight into it saves a move.
  register Reader reader asm("x16");
  asm volatile("ldr %0, [%1, %2]"
               : "=r"(reader)
               : "r"(counter), "i"(offsetof(perf_counter, reader))
               : "memory");
  return reader(counter, values);
#else
  return counter->reader.load(kRelaxed)(counter, values);
#endif
}

int perf_counter_read_scaled(perf_counter* counter, perf_counter_value* values) {
  const int how = read_values(counter, true, values);
  for (size_t i = 0; how >= 0 && i < counter->size; ++i) {
    values[i].scaled = scale(values[i].count, values[i].enabled, values[i].running);
  }
  return how;
}

const char* perf_counter_method(int how) {
  if (how < 0) return "none";
  return how == PERF_COUNTER_DIRECT ? Cpu::kMethod : "read()";
}

const char* perf_counter_reason(int how) {
  switch (how) {
    case PERF_COUNTER_DIRECT:
      return "the counter is on this CPU's PMU";
    case PERF_COUNTER_REQUESTED:
      return "PERF_COUNTER_OPEN_NO_DIRECT was given";
    case PERF_COUNTER_UNSUPPORTED:
      return "an event has no register that this thread can read; software events never have";
    case PERF_COUNTER_ACCESS_OFF:
      return Cpu::kAccessOff;
    case PERF_COUNTER_NOT_SCHEDULED:
      return "the counter is not on the PMU now: it is disabled, or multiplexed out";
    case PERF_COUNTER_OTHER_THREAD:
      return "the counter is another thread's; open one in each thread";
    case PERF_COUNTER_OTHER_PROCESS:
      return "the counter is the parent process's; open another after fork()";
    case PERF_COUNTER_HYBRID:
      return "the thread may run on several kinds of CPU; pin it to one kind before opening";
    case PERF_COUNTER_NO_CLOCK:
      return "the kernel offers user space no clock for scaling; unscaled reads need none";
    case PERF_COUNTER_NO_CONTROL_PAGE:
      return "the control page could not be mapped; raise ulimit -l";
    default:
      return how < 0 ? "the read failed" : "unknown";
  }
}
