// SPDX-License-Identifier: GPL-2.0
// watch: markers as they are sent, in time order.
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <fstream>

#include "common/describe.hpp"
#include "common/json.hpp"
#include "common/merge.hpp"
#include "common/recording.hpp"
#include "common/tool.hpp"
#include "common/units.hpp"
#include "core/event.hpp"
#include "core/text.hpp"
#include "data/synthesize.hpp"
#include "marker/child.hpp"

namespace marker_tool {
namespace {

// The kernel takes one filter, so it gets the bits on which all of them agree.
TypeFilter widest(const std::vector<TypeFilter>& filters) {
  if (filters.empty()) return {0, 0};
  TypeFilter all = filters.front();
  for (const TypeFilter& filter : filters) all.mask &= filter.mask & ~(filter.type ^ all.type);
  return {all.type & all.mask, all.mask};
}

perf_event_attr watch_attr(const WatchOptions& options) {
  perf_event_attr attr =
      core::listener_attr(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_RAW);
  const TypeFilter filter = widest(options.types);
  attr.config1 = filter.type;
  attr.config2 = filter.mask;
  attr.disabled = 1;
  attr.enable_on_exec = !options.command.empty();
  attr.inherit = !options.all;
  attr.comm = attr.task = attr.sample_id_all = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.watermark = 1;
  attr.wakeup_watermark = 1;
  return attr;
}

void set_rule(const core::Event& event, unsigned long request, pid_t pid) {
  const int code = -event.try_control(request, static_cast<unsigned long>(pid));
  if (!code) return;
  const std::string what = core::strf(
      "cannot %s process %d", request == PERF_EVENT_IOC_ENABLE_UEVENT ? "admit" : "mute", pid);
  if (code == EACCES) throw core::Error(code, what + ": it is another user's; run as root");
  if (code == ENOSPC) throw core::Error(code, what + ": the list holds 256 processes; name fewer");
  core::throw_errno(what, code);
}

// A listener for each CPU and task, and one ring for each CPU.
class Listeners {
 public:
  // Task -1 is the whole machine.
  Listeners(const WatchOptions& options, const std::vector<pid_t>& tasks)
      : attr_(watch_attr(options)) {
    for (const int cpu : core::online_cpus()) {
      const size_t first = events_.size();
      for (const pid_t task : tasks) open({task, cpu}, options);
      if (events_.size() == first) throw core::Error(ESRCH, "the process has exited");
      map(events_[first], options.pages);
      for (size_t i = first + 1; i < events_.size(); ++i) {
        events_[i].control(PERF_EVENT_IOC_SET_OUTPUT, events_[first].fd());
      }
    }
    if (attr_.enable_on_exec) return;
    for (const core::Event& event : events_) event.enable();
  }

  [[nodiscard]] const perf_event_attr& attr() const { return attr_; }

  [[nodiscard]] std::vector<pollfd> to_poll() const {
    std::vector<pollfd> fds;
    fds.reserve(events_.size());
    for (const core::Event& event : events_) fds.push_back({event.fd(), POLLIN, 0});
    return fds;
  }

  void drain_into(tools::Merger& merger) {
    for (size_t i = 0; i < rings_.size(); ++i) merger.take(i, rings_[i], attr_);
  }

  [[nodiscard]] uint64_t lost() const {
    uint64_t sum = 0;
    for (const core::Event& event : events_) sum += event.count().lost;
    return sum;
  }

 private:
  void open(const core::Scope& scope, const WatchOptions& options) {
    try {
      events_.emplace_back(attr_, scope);
    } catch (const core::Error& error) {
      if (error.code() == ESRCH) return;  // the thread has just exited
      throw;
    }
    const core::Event& event = events_.back();
    if (!options.admit.empty()) set_rule(event, PERF_EVENT_IOC_DISABLE_UEVENT, -1);
    for (const pid_t pid : options.admit) set_rule(event, PERF_EVENT_IOC_ENABLE_UEVENT, pid);
    for (const pid_t pid : options.mute) set_rule(event, PERF_EVENT_IOC_DISABLE_UEVENT, pid);
  }

  void map(const core::Event& event, size_t pages) {
    try {
      rings_.emplace_back(event.fd(), pages);
    } catch (const core::Error& error) {
      throw core::Error(error.code(), std::string(error.what()) +
                                          "; lower --pages, or raise kernel.perf_event_mlock_kb");
    }
  }

  perf_event_attr attr_;
  std::vector<core::Event> events_;
  std::vector<core::Ring> rings_;
};

class Printer : SpanMatcher::Observer {
 public:
  explicit Printer(const WatchOptions& options) : options_(options), describer_(options.decoders) {}

  [[nodiscard]] bool done() const { return options_.count && printed_ == options_.count; }

  // Reads a thread's name while it is still there to be asked.
  std::string_view name_of(uint32_t tid) {
    if (names_.of(tid).empty()) {
      std::string name = "?";
      std::getline(std::ifstream(core::strf("/proc/%u/comm", tid)), name);
      names_.set(tid, name);
    }
    return names_.of(tid);
  }

  void print(const perf_event_attr& attr, core::Record record) {
    if (done()) return;
    names_.observe(record);
    if (const uint64_t lost = core::lost_count(record)) {
      print_warnings({std::to_string(lost) + " records were lost here"});
    }
    if (record.header().type != PERF_RECORD_SAMPLE) return;
    const auto sample = core::parse_sample(attr, record);
    const auto marker = sample ? core::parse_marker(*sample) : std::nullopt;
    if (sample && marker && wanted(marker->type)) print(*sample, *marker);
  }

 private:
  [[nodiscard]] bool wanted(uint64_t type) const {
    return options_.types.empty() ||
           std::any_of(options_.types.begin(), options_.types.end(), [&](const TypeFilter& filter) {
             return (type & filter.mask) == filter.type;
           });
  }

  void print(const core::Sample& sample, const core::Marker& marker) {
    ++printed_;
    shown_ = describer_.describe(marker);
    duration_.reset();
    matcher_.observe(sample, marker);
    const std::string_view name = name_of(sample.tid);
    if (options_.json) {
      const std::string took = duration_ ? R"(,"duration_ns":)" + std::to_string(*duration_) : "";
      printf(R"({"time_ns":%)" PRIu64 R"(,"cpu":%u,"pid":%u,"tid":%u,"comm":%s,%s%s})"
             "\n",
             sample.time, sample.cpu, sample.pid, sample.tid, json_string(name).c_str(),
             shown_.json_members().c_str(), took.c_str());
      return;
    }
    const std::string took = duration_ ? " after " + show_duration(*duration_) : "";
    printf("%6" PRIu64 ".%06" PRIu64 " [%03u] %15s %u/%u  %s%s\n", sample.time / 1'000'000'000,
           sample.time / 1000 % 1'000'000, sample.cpu, core::escape(name).c_str(), sample.pid,
           sample.tid, shown_.line().c_str(), took.c_str());
  }

  void ended(const Span& span, const core::Sample& end) override {
    shown_.text = span.name;
    duration_ = end.time - span.begin;
  }

  const WatchOptions& options_;
  Describer describer_;
  SpanMatcher matcher_{*this};
  ThreadNames names_;
  uint64_t printed_ = 0;
  Description shown_;
  std::optional<uint64_t> duration_;
};

// Readable once the process has exited.
core::Fd exit_of(pid_t pid) {
  core::Fd fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (fd) return fd;
  if (errno == EMFILE || errno == ENOMEM) core::throw_errno("cannot watch the process");
  throw core::Error(errno, core::strf("there is no process %d; --pid takes no thread ids", pid));
}

void follow(Listeners& listeners, Printer& printer, const core::Fd& exit) {
  tools::Merger merger;
  const auto print = [&](const tools::Merger::Item& item) {
    printer.print(listeners.attr(), item.record());
  };
  std::vector<pollfd> fds = listeners.to_poll();
  fds.push_back({exit.get(), POLLIN, 0});
  while (!tools::interrupted() && !printer.done() && !fds.back().revents) {
    for (pollfd& fd : fds) {
      if (fd.revents & POLLHUP) fd.fd = -1;
    }
    tools::wait(fds, merger.timeout_ms());
    listeners.drain_into(merger);
    merger.round(print);
    tools::flush_output();
  }
  listeners.drain_into(merger);
  merger.finish(print);
  tools::flush_output();
  if (const uint64_t lost = listeners.lost()) {
    print_warnings({std::to_string(lost) + " records were lost in all; raise --pages"});
  }
}

}  // namespace

int watch(const WatchOptions& options) {
  Printer printer(options);
  std::optional<Child> child;
  if (!options.command.empty()) child.emplace(options.command);
  // A process with many threads on a large machine needs thousands of descriptors.
  core::raise_file_limit();
  {
    const pid_t pid = child ? child->pid() : options.pid;
    const core::Fd exit = pid ? exit_of(pid) : core::Fd();
    const std::vector<pid_t> tasks = pid ? data::threads_of(pid) : std::vector<pid_t>{-1};
    Listeners listeners(options, tasks);
    if (child) {
      child->start();
    } else {
      for (const pid_t task : tasks) printer.name_of(task);
      tools::catch_interrupts();
      tools::warn("listening; press Ctrl-C to stop");
    }
    follow(listeners, printer, exit);
  }
  return child ? child->wait() : 0;
}

}  // namespace marker_tool
