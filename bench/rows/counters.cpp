// SPDX-License-Identifier: GPL-2.0
// Reading the cycle counter: directly, through the kernel tree's libperf, and with read().
#include <perf_counter.h>
#include <unistd.h>

extern "C" {
#include <perf/core.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
}

#include "core/event.hpp"
#include "measure.hpp"

namespace bench {
namespace {

perf_event_attr cycles() {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_HARDWARE;
  attr.config = PERF_COUNT_HW_CPU_CYCLES;
  attr.exclude_kernel = 1;
  return attr;
}

// A reader that leaves each value in value_, which must grow from batch to batch.
class Reader : public Work {
 public:
  Reader() {
    try {
      core::Event{cycles()};
    } catch (const core::Error&) {
      throw Skip("there is no PMU that counts cycles");
    }
  }
  void check(size_t) override {
    if (value_ <= std::exchange(last_, value_)) throw std::runtime_error("the counter stood still");
  }

 protected:
  uint64_t value_ = 0;

 private:
  uint64_t last_ = 0;
};

class Direct : public Reader {
 public:
  explicit Direct(bool scaled) : counter_(open(), perf_counter_close) {
    perf_counter* const counter = counter_.get();
    const int how =
        scaled ? perf_counter_read_scaled(counter, &scaled_) : perf_counter_read(counter, &value_);
    // A fallback must never be reported as a direct read, so the loops take it for an error.
    if (how != PERF_COUNTER_DIRECT) {
      throw Skip(core::strf("no direct read: %s", perf_counter_reason(how)));
    }
    if (scaled) {
      repeat = loop([counter, value = &scaled_] {
        return perf_counter_read_scaled(counter, value) ? -ENOTSUP : 0;
      });
    } else {
      repeat = loop(
          [counter, value = &value_] { return perf_counter_read(counter, value) ? -ENOTSUP : 0; });
    }
  }
  void check(size_t calls) override {
    if (scaled_.count) value_ = scaled_.count;
    Reader::check(calls);
  }

 private:
  static perf_counter* open() {
    const perf_event_attr attr = cycles();
    perf_counter* const counter = perf_counter_open_attr(&attr, 1, 0);
    if (!counter) throw std::runtime_error(perf_counter_error());
    return counter;
  }
  std::unique_ptr<perf_counter, void (*)(perf_counter*)> counter_;
  perf_counter_value scaled_{};
};

class Libperf : public Reader {
 public:
  Libperf() {
    perf_event_attr attr = cycles();
#ifdef __aarch64__
    attr.config1 = 3;  // a 64-bit counter that user space may read
#endif
    libperf_init(nullptr);
    evsel_.reset(perf_evsel__new(&attr));
    perf_thread_map__set_pid(threads_.get(), 0, 0);
    if (const int result = perf_evsel__open(evsel_.get(), nullptr, threads_.get())) {
      core::throw_errno("libperf cannot open the counter", -result);
    }
    if (perf_evsel__mmap(evsel_.get(), 0)) core::throw_errno("libperf cannot map the counter");
    if (!is_direct()) throw Skip("no direct read: libperf would fall back to read()");
    repeat = loop([evsel = evsel_.get(), values = &values_] {
      return perf_evsel__read(evsel, 0, 0, values);
    });
  }
  void check(size_t calls) override {
    if (!is_direct()) throw std::runtime_error("libperf fell back to read()");
    value_ = values_.val;
    Reader::check(calls);
  }

 private:
  // libperf does not say how it read, but this is what it goes by.
  [[nodiscard]] bool is_direct() const {
    const auto* const page =
        static_cast<const perf_event_mmap_page*>(perf_evsel__mmap_base(evsel_.get(), 0, 0));
    return page->cap_user_rdpmc && page->index;
  }
  static void release(perf_evsel* evsel) {
    perf_evsel__munmap(evsel);
    perf_evsel__close(evsel);
    perf_evsel__delete(evsel);
  }

  std::unique_ptr<perf_thread_map, void (*)(perf_thread_map*)> threads_{
      perf_thread_map__new_dummy(), perf_thread_map__put};
  std::unique_ptr<perf_evsel, void (*)(perf_evsel*)> evsel_{nullptr, release};
  perf_counts_values values_{};
};

class SystemCall : public Reader {
 public:
  SystemCall() {
    repeat = loop([fd = event_.fd(), value = &value_] {
      return read(fd, value, sizeof *value) < 0 ? -errno : 0;
    });
  }

 private:
  core::Event event_{cycles()};
};

const AddRows rows([] {
  add_cost_row(Stage::kPeers, "counter/direct", [] { return std::make_unique<Direct>(false); });
  add_cost_row(Stage::kPeers, "counter/scaled", [] { return std::make_unique<Direct>(true); });
  add_cost_row(Stage::kPeers, "counter/libperf", [] { return std::make_unique<Libperf>(); });
  add_cost_row(Stage::kPeers, "counter/read", [] { return std::make_unique<SystemCall>(); });
});

}  // namespace
}  // namespace bench
