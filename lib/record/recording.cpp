// SPDX-License-Identifier: MIT
#include "record/recording.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "data/bytes.hpp"
#include "data/synthesize.hpp"

namespace perfrecord::record {
namespace {

using core::Error;

// The most that SIGKILL can lose.
constexpr int kFlushMilliseconds = 100;

uint64_t nanoseconds(int (*query)(clockid_t, timespec*), clockid_t clock) {
  timespec time{};
  query(clock, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

data::Features features_for(const std::vector<data::EventInfo>& events) {
  using data::put;
  data::Features features = data::host_features();
  put(features[data::format::kClockId], nanoseconds(clock_getres, CLOCK_MONOTONIC));
  std::string& clocks = features[data::format::kClockData];
  put<uint32_t>(clocks, 1);  // the section's version
  put<uint32_t>(clocks, CLOCK_MONOTONIC);
  put(clocks, nanoseconds(clock_gettime, CLOCK_REALTIME));
  put(clocks, nanoseconds(clock_gettime, CLOCK_MONOTONIC));
  // The marker PMU's number differs from boot to boot.
  if (core::pmu_type("marker") == events.back().attr.type) {
    std::string& pmus = features[data::format::kPmuMappings];
    put<uint32_t>(pmus, 1);
    put<uint32_t>(pmus, events.back().attr.type);
    pmus += data::feature_string("marker");
  }
  return features;
}

// Children inherit PERF_RECORD_OUTPUT, and would push their parent's file aside while it grows.
core::Fd create_locked(const std::string& path) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) return data::create_output(path);
  const core::Fd earlier(exists ? ::open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  if (earlier && flock(earlier.get(), LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK) {
    throw Error(EBUSY, "another process is recording to " + path + "; put %p in the name");
  }
  if (earlier) flock(earlier.get(), LOCK_UN);
  core::Fd file = data::create_output(path);
  flock(file.get(), LOCK_EX | LOCK_NB);
  return file;
}

}  // namespace

Recording::Recording(Settings settings)
    : settings_(std::move(settings)), wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wakeup_) core::throw_errno("cannot create an eventfd");
  // The thread takes none of the program's signals. That also turns SIGXFSZ into EFBIG.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = 0;
  try {
    thread_ = std::thread(&Recording::run, this);
  } catch (const std::exception&) {
    error = EAGAIN;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error) core::throw_errno("cannot start the recorder's thread", error);

  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stage_ != Stage::kOpening; });
  if (!failure_) return;
  lock.unlock();
  finish();
}

void Recording::run() {
  pthread_setname_np(pthread_self(), "perf-record");
  std::exception_ptr failure;
  try {
    open();
    pump();
    complete_file();
  } catch (...) {
    failure = std::current_exception();
  }
  if (writer_) publish_stats();
  const std::lock_guard lock(mutex_);
  if (sampling_ && descriptors_are_ours_) {
    try {
      sources_->set_sampling(false);
    } catch (const Error&) {
      // The first failure is the one to report.
    }
  }
  failure_ = std::move(failure);
  stage_ = Stage::kEnded;
  changed_.notify_all();
}

// The file comes last, so that a recording that cannot start leaves the earlier one alone.
void Recording::open() {
  sources_ = std::make_unique<Sources>(settings_);
  const auto events = sources_->events();
  const data::Features features = features_for(events);
  const auto existing = data::process_records(events[0], getpid());
  descriptors_ = sources_->all_descriptors();
  descriptors_.push_back(wakeup_.get());
  blame(settings_.output_source, [&] {
    core::Fd file = create_locked(settings_.output);
    descriptors_.push_back(file.get());
    writer_ = std::make_unique<data::Writer>(std::move(file), settings_.output, events, features);
    for (const std::string& record : existing) writer_->add(record);
    writer_->flush();
  });
  publish_stats();
  const std::lock_guard lock(mutex_);
  stage_ = Stage::kOpen;
  changed_.notify_all();
}

void Recording::pump() {
  polled_.push_back({wakeup_.get(), POLLIN, 0});
  for (const int ring : sources_->ring_descriptors()) polled_.push_back({ring, POLLIN, 0});
  for (;;) {
    wait_for_work();
    // After main() calls pthread_exit(), this thread must not be what keeps the process alive.
    const bool alone = sources_->threads_are_gone();
    std::unique_lock lock(mutex_);
    if (ending_ || alone) {
      ending_ = true;
      if (std::exchange(sampling_, false)) sources_->set_sampling(false);
      return;
    }
    const uint64_t asked = flushes_asked_;
    const bool exact = asked != flushes_done_;
    lock.unlock();

    sources_->drain(*writer_);
    writer_->flush();
    if (exact) sources_->count_losses();
    publish_stats();

    lock.lock();
    flushes_done_ = asked;
    changed_.notify_all();
  }
}

void Recording::wait_for_work() {
  if (poll(polled_.data(), polled_.size(), kFlushMilliseconds) < 0 && errno != EINTR) {
    core::throw_errno("cannot wait for the rings");
  }
  for (const pollfd& descriptor : polled_) {
    if (descriptor.revents & (POLLNVAL | POLLERR | POLLHUP)) {
      disown_descriptors();
      throw Error(EBADF, "the program closed the recording's descriptors; call init after that");
    }
  }
  eventfd_t ignored;
  if (polled_[0].revents) eventfd_read(wakeup_.get(), &ignored);
}

// Their numbers may be the program's by now, so they are never used again, not even to close them.
void Recording::disown_descriptors() {
  const std::lock_guard lock(mutex_);
  ending_ = true;
  descriptors_are_ours_ = false;
}

void Recording::complete_file() {
  sources_->drain(*writer_);
  sources_->count_losses();
  if (const uint64_t lost = sources_->lost_unreported()) {
    const auto pid = static_cast<uint32_t>(getpid());
    const data::Origin origin{pid, pid, nanoseconds(clock_gettime, CLOCK_MONOTONIC)};
    writer_->add(data::lost_record(sources_->events()[0], origin, lost));
  }
  writer_->flush();
}

void Recording::publish_stats() {
  const std::lock_guard lock(mutex_);
  stats_ = {sizeof stats_, writer_->samples(), sources_->lost(), writer_->data_size(),
            sources_->ring_size()};
}

void Recording::wake() {
  if (descriptors_are_ours_) eventfd_write(wakeup_.get(), 1);
}

void Recording::check_open() const {
  if (failure_) std::rethrow_exception(failure_);
  if (ending_) throw Error(ESHUTDOWN, "the recording is finished; call perf_record_init() again");
}

void Recording::set_sampling(bool on) {
  const std::lock_guard lock(mutex_);
  // A region may outlive its recording, at exit for example.
  if (!on && ending_ && !failure_) return;
  check_open();
  if (sampling_ == on) return;
  sampling_ = on;
  sources_->set_sampling(on);
}

void Recording::flush() {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = ++flushes_asked_;
  if (stage_ == Stage::kOpen) wake();
  changed_.wait(lock, [&] { return flushes_done_ >= ticket || stage_ == Stage::kEnded; });
  if (failure_) std::rethrow_exception(failure_);
}

void Recording::finish() {
  if (thread_.joinable()) {
    std::unique_lock lock(mutex_);
    ending_ = true;
    if (stage_ == Stage::kOpen) wake();
    lock.unlock();
    // The last thread to end runs the exit handlers, and that may be this one.
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();

    lock.lock();
    try {
      if (!failure_) writer_->finish();
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    descriptors_.clear();
    if (descriptors_are_ours_) {
      writer_.reset();
      sources_.reset();
      wakeup_.reset();
    }
  }
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void Recording::close_descriptors() {
  if (!descriptors_are_ours_) return;
  for (const int descriptor : descriptors_) close(descriptor);
}

perf_record_stats Recording::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

}  // namespace perfrecord::record
