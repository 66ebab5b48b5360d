// SPDX-License-Identifier: GPL-2.0
// Runs programs, keeps those that reach new kernel code, and changes them further.
#include <fcntl.h>
#include <linux/kcov.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <random>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "arguments.hpp"
#include "program.hpp"
#include "support/campaign.hpp"
#include "support/leftovers.hpp"
#include "support/listener.hpp"
#include "support/system.hpp"
#include "support/tracers.hpp"

namespace fuzz {
namespace {

using namespace support;

constexpr uint64_t kSecond = 1000000000;
constexpr int kHangSeconds = 120;
// On a debug kernel, a fork and an exit cost as much as a program.
constexpr int kProgramsPerWorker = 50;

class Coverage {
 public:
  Coverage() : file_(open("/sys/kernel/debug/kcov", O_RDWR | O_CLOEXEC)) {
    harness::require(static_cast<bool>(file_), "the fuzzer needs CONFIG_KCOV and debugfs");
    CHECK_EQ(ioctl(file_.get(), KCOV_INIT_TRACE, kWords), 0);
    void* const map = mmap(nullptr, kWords * 8, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    CHECK(map != MAP_FAILED);
    trace_ = static_cast<uint64_t*>(map);
  }

  // Traces the calling thread until it exits.
  void start() const { CHECK_EQ(ioctl(file_.get(), KCOV_ENABLE, KCOV_TRACE_PC), 0); }
  void clear() const { trace_[0] = 0; }

  // Whether the last trace took a new edge, or an old one a new order of magnitude of times.
  bool learn() {
    std::unordered_map<uint64_t, unsigned> edges;
    uint64_t previous = 0;
    for (uint64_t i = 1; i <= trace_[0]; ++i) {
      ++edges[std::exchange(previous, trace_[i]) << 32 | static_cast<uint32_t>(trace_[i])];
    }
    const size_t known = features_.size();
    for (const auto& [edge, count] : edges) {
      blocks_.insert(static_cast<uint32_t>(edge));
      features_.insert(edge * 31 + std::bit_width(count) / 3);
    }
    return features_.size() > known;
  }

  [[nodiscard]] size_t blocks() const { return blocks_.size(); }

 private:
  static constexpr unsigned long kWords = 1 << 16;
  Fd file_;
  uint64_t* trace_;
  std::unordered_set<uint32_t> blocks_;
  std::unordered_set<uint64_t> features_;
};

void remove_all() {
  std::istringstream list(read_file(kPersistentEvents));
  for (std::string line; std::getline(list, line);) {
    CHECK_EQ(persistent_command("-" + line.substr(0, line.find('='))), 0);
  }
}

// A process that runs programs, until one of them gives up root.
class Worker {
 public:
  Worker(const Coverage& coverage, bool verbose) {
    int ends[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    socket_.reset(ends[0]);
    const Fd theirs(ends[1]);
    child_.emplace([&] {
      coverage.start();
      std::string seed(1 << 16, '\0');
      for (int left = kProgramsPerWorker; left--;) {
        const ssize_t size = read(theirs.get(), seed.data(), seed.size());
        fuzz::run(Program::from_seed(seed.substr(0, size)).value(), verbose);
        if (geteuid() != 0) return;
        remove_all();  // here, for the coverage
        if (left) write_all(theirs.get(), ".", "the runner");
      }
    });
    process_.reset(static_cast<int>(syscall(SYS_pidfd_open, child_->pid(), 0)));
  }

  // What went wrong, if anything.
  std::string run(const Program& program) {
    write_all(socket_.get(), program.seed, "the worker");
    pollfd waiting[] = {{socket_.get(), POLLIN, 0}, {process_.get(), POLLIN, 0}};
    if (poll(waiting, 2, kHangSeconds * 1000) < 1) {
      return "the program hangs in\n" + read_file(strf("/proc/%d/stack", child_->pid()));
    }
    char done;
    if (recv(socket_.get(), &done, 1, MSG_DONTWAIT) == 1) return "";
    const int status = child_->wait();
    socket_.reset();
    remove_all();
    return status ? strf("the program's wait status is %#x", status) : "";
  }

  [[nodiscard]] bool ended() const { return !socket_; }

 private:
  Fd socket_;
  Fd process_;
  std::optional<harness::Child> child_;
};

// Runs one program at a time on a clean slate, and fails the test at the first sign of trouble.
class Runner {
 public:
  Runner() : log_(open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK)) {
    harness::require(read_file(kPersistentEvents).empty(),
                     "the fuzzer removes every persistent event, so start it with none");
    set_sysctl("kernel.perf_event_persistent_kb", 1024);  // so that programs reach the limit
    set_sysctl("kernel.perf_event_paranoid", 2);
    // The first event on a task or a tracepoint, and the last, patch the kernel and wait for RCU.
    keepers_.emplace_back(software_attr());
    for (const char* name : kTracepoints) keepers_.emplace_back(tracer_attr(name));
    lseek(log_.get(), 0, SEEK_END);
    if (const char* const path = getenv("SEED_FILE"))
      seed_file_ = open_file(path, O_WRONLY | O_SYNC);
  }

  // Whether it reached anything new.
  bool run(const Program& program, bool verbose = false) {
    // Outside the guest, and first, since the kernel may not survive.
    const std::string line = program.seed + "\n";
    if (seed_file_) CHECK_EQ(pwrite(seed_file_.get(), line.data(), line.size(), 0), line.size());
    const auto failed = [&](const std::string& why) { FAIL(why + "\nSEED=" + program.seed); };

    if (!worker_ || worker_->ended()) worker_.emplace(coverage_, verbose);
    coverage_.clear();
    if (const std::string fault = worker_->run(program); !fault.empty()) failed(fault);
    if (const std::string complaint = kernel_complaint(); !complaint.empty()) failed(complaint);
    if (!eventually([] { return !anybody_listens(); })) failed("a listener is left over");
    return coverage_.learn();
  }

  [[nodiscard]] size_t blocks() const { return coverage_.blocks(); }

 private:
  // The runner judges the whole log in the end. This only stops at the program that is to blame.
  [[nodiscard]] std::string kernel_complaint() const {
    char record[8192];
    for (ssize_t got; (got = read(log_.get(), record, sizeof record)) > 0;) {
      const std::string_view text(record, got);
      for (const char* sign : {"WARNING:", "BUG:", "UBSAN:", "Oops", "Call Trace", "Call trace"}) {
        if (text.find(sign) != std::string_view::npos)
          return "the kernel said " + harness::show(text);
      }
    }
    return "";
  }

  Tracers tracers_;
  std::vector<Event> keepers_;
  Coverage coverage_;
  std::optional<Worker> worker_;
  Fd log_;
  Fd seed_file_;
};

void explore(Runner& runner, uint32_t seed, uint64_t seconds, uint64_t wanted) {
  harness::note(strf("SEED=%u", seed));
  support::Dice dice{std::mt19937(seed)};
  struct Kept {
    Program program;
    uint64_t took_ns;
  };
  std::vector<Kept> corpus;
  // Slow programs breed slow programs, so take the quickest of a few.
  const auto parent = [&]() -> const Program& {
    const Kept* best = &dice.among(corpus);
    for (int left = dice.below(6); left--;) {
      if (const Kept& other = dice.among(corpus); other.took_ns < best->took_ns) best = &other;
    }
    return best->program;
  };
  uint64_t programs = 0;
  uint64_t steps = 0;
  const uint64_t start = monotonic_ns();
  uint64_t noted_at = start;
  for (bool last = false; !last;) {
    const uint32_t number = dice.word();
    const Program program =
        corpus.size() < 20 || dice.one_in(4) ? Program::fresh(number) : parent().changed(number);
    const uint64_t began = monotonic_ns();
    if (runner.run(program)) corpus.push_back({program, monotonic_ns() - began});
    ++programs;
    steps += program.steps.size();

    const uint64_t now = monotonic_ns();
    last = now - start >= seconds * kSecond && programs >= wanted;
    if (!last && now - noted_at < 30 * kSecond) continue;
    noted_at = now;
    harness::note(strf("%lu s: %lu programs, %lu steps, %zu kept, %zu basic blocks reached",
                       (now - start) / kSecond, programs, steps, corpus.size(), runner.blocks()));
  }
}

// Each program has a time limit of its own.
TEST_WITHIN(the_new_interfaces, 200000) {
  const uint64_t programs = setting("RUNS", 0);
  const uint64_t seconds = setting("DURATION", programs ? 0 : 60, 86400);
  const char* const text = getenv("SEED");
  const bool replay = text && strchr(text, '.');
  const Leftovers leftovers;
  Runner runner;
  if (!replay) {
    explore(runner, seed_setting(), seconds, programs);
  } else if (const auto program = Program::from_seed(text)) {
    runner.run(*program, true);
  } else {
    FAIL("SEED names no program; copy all of it, with the last dot: " + harness::show(text));
  }
  if (!runner.blocks()) FAIL("KCOV saw nothing; build the series' files with KCOV_INSTRUMENT");
  leftovers.check();
}

}  // namespace
}  // namespace fuzz
