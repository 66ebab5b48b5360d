// SPDX-License-Identifier: GPL-2.0
// The recorder shares a process with a program that knows nothing of it.
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <thread>

#include "data/writer.hpp"
#include "guest/library/recorded.hpp"
#include "support/system.hpp"

using namespace library;
using namespace perfrecord;

namespace {

int next_descriptor() {
  return core::open_file("/dev/null", O_RDONLY).get();
}

rlim_t set_file_limit(rlim_t soft) {
  rlimit limit{};
  CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlim_t before = std::exchange(limit.rlim_cur, soft);
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  return before;
}

}  // namespace

TEST(a_daemon_may_close_and_reuse_every_descriptor) {
  require_perf();
  harness::in_child([] {
    perf_record* const record = must_init();
    CHECK_EQ(perf_record_start(record), 0);
    fault(Site::kInside, 5);
    closefrom(3);
    core::write_file("table", "the daemon's own");
    std::vector<core::Fd> files;
    while (files.size() < 64) files.push_back(core::open_file("table", O_RDWR));
    fault(Site::kInside, 5);
    CHECK_EQ(perf_record_close(record), 0);
    for (const core::Fd& file : files) CHECK_EQ(lseek(file.get(), 0, SEEK_CUR), 0);
  });
  CHECK_EQ(core::read_file("table"), "the daemon's own");
  CHECK_EQ(Recorded().faults(Site::kInside), 10);
}

TEST(it_takes_none_of_the_programs_descriptors_and_holds_none_open) {
  int ends[2];
  CHECK_EQ(pipe2(ends, O_NONBLOCK), 0);
  const int next = next_descriptor();
  perf_record* const record = must_init();
  CHECK_EQ(next_descriptor(), next);
  close(ends[1]);
  char byte = 0;
  CHECK_EQ(read(ends[0], &byte, 1), 0);
  CHECK_EQ(perf_record_close(record), 0);
}

TEST(init_copes_with_a_growing_pool_and_puts_the_limit_back) {
  require_perf();
  const support::Gate end;
  std::deque<std::jthread> pool;
  set_file_limit(64);
  std::jthread grower([&] {
    for (; pool.size() < 100; usleep(100)) pool.emplace_back([&] { end.wait(); });
  });
  perf_record* const record = must_init();
  grower.join();
  CHECK_EQ(set_file_limit(64), 64);
  CHECK_EQ(perf_record_close(record), 0);
  for (size_t i = 0; i < pool.size(); ++i) end.open();
}

TEST(a_handler_may_exit_during_any_call) {
  require_perf();
#ifdef __SANITIZE_THREAD__
  harness::skip("ThreadSanitizer reports any exit() from a handler");
#endif
  for (int round = 0; round < 20; ++round) {
    harness::in_child([round] {
      perf_record* const record = must_init();
      CHECK_EQ(perf_record_start(record), 0);
      fault(Site::kInside, 3);
      signal(SIGALRM, [](int) { exit(0); });  // NOLINT(bugprone-signal-handler)
      const itimerval soon{{}, {0, 500 + round * 37}};
      CHECK_EQ(setitimer(ITIMER_REAL, &soon, nullptr), 0);
      for (;;) {
        perf_record_stop(record);
        if (round % 4 == 0) perf_record_flush(record);
        perf_record_start(record);
      }
    });
    CHECK_EQ(Recorded().faults(Site::kInside), 3);
  }
}

HELPER(record_print_and_leave_main) {
  static perf_record* const record = must_init();
  printf("%d\n", perf_record_start(record));
  pthread_exit(nullptr);
}

TEST(buffered_output_survives_when_the_recorder_is_the_last_thread) {
  require_perf();
#ifdef __SANITIZE_THREAD__
  harness::skip("ThreadSanitizer's own thread keeps the process alive");
#endif
  CHECK_EQ(output_of("ASAN_OPTIONS=detect_leaks=0 '" + harness::self() +
                     "' --helper record_print_and_leave_main"),
           "0\n");
}

// The lock belongs to an open file, so threads contend for it as processes do.
TEST(of_writers_that_start_together_just_one_gets_the_file) {
  for (int round = 0; round < 500; ++round) {
    if (round % 2) unlink("perf.data");
    std::atomic<int> ready = 0;
    core::Fd files[2];
    const auto create = [&](core::Fd& file) {
      for (++ready; ready < 2;) sched_yield();
      const int error = harness::error_of([&] { file = data::create_output("perf.data"); });
      CHECK(!error || error == EBUSY);
      if (file) core::write_all(file.get(), "x", "perf.data");
    };
    std::jthread other(create, std::ref(files[0]));
    create(files[1]);
    other.join();
    CHECK_EQ(!!files[0] + !!files[1], 1);
  }
}
