// SPDX-License-Identifier: GPL-2.0
#include "common/recording.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cinttypes>

#include "common/tool.hpp"
#include "common/reader_order.hpp"

namespace marker_tool {
namespace {

using namespace std::chrono_literals;

// One line that is rewritten on a terminal; elsewhere a new line, less often.
class Progress {
 public:
  ~Progress() {
    if (shown_ && terminal_) fputs("\r\033[K", stderr);
  }

  void update(const data::Reader& reader, const Pass& pass) {
    const auto now = Clock::now();
    if (now < due_) return;
    due_ = now + (terminal_ ? 200ms : 5s);
    shown_ = true;
    const std::string total = reader.size() ? core::strf(" of %" PRIu64, reader.size() >> 20) : "";
    fprintf(stderr, "%sread %" PRIu64 "%s MiB, %" PRIu64 " markers%s", terminal_ ? "\r" : "",
            reader.position() >> 20, total.c_str(), pass.markers, terminal_ ? "\033[K" : "\n");
  }

 private:
  using Clock = std::chrono::steady_clock;
  bool terminal_ = isatty(STDERR_FILENO);
  bool shown_ = false;
  Clock::time_point due_ = Clock::now() + (terminal_ ? 1s : 2s);
};

}  // namespace

Pass read_recording(data::Reader& reader, const std::function<void(const data::Entry&)>& visit) {
  Pass pass;
  uint64_t unreadable = 0;
  bool anonymous = false;
  Progress progress;
  data::OrderOptions options;
  options.progress = [&] { progress.update(reader, pass); };
  const auto count_and_visit = [&](const data::Entry& entry) {
    if (entry.marker) {
      constexpr uint64_t kNeeded = PERF_SAMPLE_TIME | PERF_SAMPLE_TID;
      anonymous |= (entry.event->attr.sample_type & kNeeded) != kNeeded;
      ++pass.markers;
    } else if (entry.type == PERF_RECORD_SAMPLE) {
      ++(entry.from_listener ? unreadable : pass.samples);
    }
    visit(entry);
  };
  const uint64_t late = data::read_in_order(reader, count_and_visit, options);

  pass.warnings = reader.warnings();
  const auto warn_of = [&](uint64_t count, const char* text) {
    if (count) pass.warnings.push_back(std::to_string(count) + text);
  };
  warn_of(reader.lost(), " records were lost; record with larger rings (perf record -m)");
  warn_of(late, " records are stored out of order, so some spans may be wrong");
  warn_of(unreadable, " markers have no payload; record with perf record -R");
  if (anonymous) {
    pass.warnings.emplace_back("the markers have no time or thread; record with perf record -T");
  }
  if (!pass.markers && !unreadable) {
    pass.warnings.emplace_back("the recording has no markers; record with -R -e marker//");
  }
  return pass;
}

void print_warnings(const Words& warnings) {
  tools::flush_output();
  for (const std::string& warning : warnings) tools::warn("warning: " + warning);
}

void refuse_same_file(const std::string& input, const std::string& output) {
  struct stat from {
  }, to{};
  if (input == "-" ? fstat(STDIN_FILENO, &from) : stat(input.c_str(), &from)) return;
  if (!stat(output.c_str(), &to) && from.st_dev == to.st_dev && from.st_ino == to.st_ino) {
    throw core::Error(EINVAL, output + " is the input; give -o another name");
  }
}

std::string show_duration(uint64_t nanoseconds) {
  if (nanoseconds < 1000) return std::to_string(nanoseconds) + " ns";
  constexpr const char* kUnits[] = {"us", "ms", "s"};
  double value = static_cast<double>(nanoseconds) / 1000;
  size_t unit = 0;
  for (; value >= 1000 && unit + 1 < std::size(kUnits); ++unit) value /= 1000;
  return core::strf("%.*f %s", value < 10 ? 2 : 1, value, kUnits[unit]);
}

}  // namespace marker_tool
