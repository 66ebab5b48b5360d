// SPDX-License-Identifier: MIT
// One recording: the thread that moves records from the rings to the file, and its controls.
#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "data/writer.hpp"
#include "record/sources.hpp"

namespace perfrecord::record {

// Thread-safe. Failures throw core::Error. The first failure of the thread ends the recording,
// and every later call but stats() throws it.
class Recording {
 public:
  explicit Recording(Settings settings);

  void set_sampling(bool on);
  void flush();
  // For one thread at a time.
  void finish();
  // For a forked child, which must do nothing else with this object, nor destroy it.
  void close_descriptors();

  // Only after finish(), and only if destroying it closes nothing that is the program's.
  [[nodiscard]] bool may_be_destroyed() const {
    return !thread_.joinable() && descriptors_are_ours_;
  }
  [[nodiscard]] perf_record_stats stats();
  [[nodiscard]] const Settings& settings() const { return settings_; }

 private:
  enum class Stage { kOpening, kOpen, kEnded };

  void run();
  void open();
  void pump();
  void wait_for_work();
  void disown_descriptors();
  void complete_file();
  void publish_stats();
  void wake();
  void check_open() const;

  Settings settings_;
  core::Fd wakeup_;
  std::unique_ptr<Sources> sources_;
  std::unique_ptr<data::Writer> writer_;
  std::vector<int> descriptors_;  // all that those three hold
  std::vector<pollfd> polled_;    // not on the thread's stack, where a forked child would lose it
  std::atomic<bool> descriptors_are_ours_ = true;
  std::thread thread_;

  // Guards what follows, and Sources::set_sampling(). It is never held while writing the file.
  std::mutex mutex_;
  std::condition_variable changed_;
  Stage stage_ = Stage::kOpening;
  bool sampling_ = false;
  bool ending_ = false;
  uint64_t flushes_asked_ = 0;
  uint64_t flushes_done_ = 0;
  perf_record_stats stats_{};
  std::exception_ptr failure_;
};

}  // namespace perfrecord::record
