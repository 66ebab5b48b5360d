// SPDX-License-Identifier: GPL-2.0
// Recordings that need the patched kernel, or a machine that the test may change.
#include <perf_marker.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest/library/recorded.hpp"
#include "support/listener.hpp"
#include "support/system.hpp"

using namespace library;
using namespace support;

namespace {

void become_an_ordinary_user() {
  set_sysctl("kernel.perf_event_paranoid", 2);
  become_unprivileged();
}

void limit_locked_memory(int kilobytes_per_cpu, rlim_t bytes) {
  set_sysctl("kernel.perf_event_mlock_kb", kilobytes_per_cpu);
  const rlimit limit{bytes, bytes};
  CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
}

}  // namespace

TEST(markers_can_be_left_out) {
  require_markers();
  perf_record_options options = fault_options();
  options.markers = "off";
  perf_record* const record = must_init(options);
  CHECK(!perf_marker_enabled());
  CHECK_EQ(perf_record_close(record), 0);
  CHECK_EQ(Recorded().attrs.size(), 1);
}

TEST(the_defaults_work_for_an_ordinary_user) {
  become_an_ordinary_user();
  perf_record* const record = perf_record_init();
  if (!record) FAIL(perf_record_error());
  CHECK_EQ(perf_record_start(record), 0);
  while (stats_of(record).samples < 5) {
    for (volatile int i = 0; i < 100000;) i = i + 1;
  }
  CHECK_EQ(perf_record_finish(record), 0);
  const Recorded file;
  CHECK_LE(5, file.samples.size());
  // It says so exactly when it falls back.
  const std::string notes = perf_record_notes(record);
  CHECK_EQ(file.attrs[0].type == PERF_TYPE_SOFTWARE,
           notes.find("in place of cycles") != notes.npos);
  CHECK_EQ(perf_record_close(record), 0);
}

TEST(a_forbidden_mode_names_the_setting_and_the_cure) {
  become_an_ordinary_user();
  CHECK_EQ(setenv("PERF_RECORD_EVENTS", "cpu-clock:k", 1), 0);
  CHECK(!perf_record_init());
  CHECK_EQ(errno, EACCES);
  CHECK_CONTAINS(perf_record_error(), "PERF_RECORD_EVENTS: \"cpu-clock:k\"");
  CHECK_CONTAINS(perf_record_error(), "perf_event_paranoid is 2");
}

TEST(rings_shrink_to_the_locked_memory_limit) {
  limit_locked_memory(0, 24 * page_size());
  become_an_ordinary_user();
  perf_record* const record = must_init();
  CHECK_LT(stats_of(record).ring_size, 24 * page_size());
  CHECK_CONTAINS(perf_record_notes(record), "in place of 512 KiB: raise ulimit -l");
  CHECK_EQ(perf_record_start(record), 0);
  fault(Site::kInside, 10);
  CHECK_EQ(perf_record_close(record), 0);
  CHECK_EQ(Recorded().faults(Site::kInside), 10);
}

TEST(no_locked_memory_at_all_is_refused) {
  limit_locked_memory(0, 0);
  become_an_ordinary_user();
  CHECK(!perf_record_init());
  CHECK_EQ(errno, EPERM);
  CHECK_CONTAINS(perf_record_error(), "raise ulimit -l");
  CHECK_NE(access("perf.data", F_OK), 0);
}

TEST(every_marker_is_written_or_counted_lost) {
  require_markers();
  perf_record_options options = fault_options();
  options.events = "cpu-migrations";  // which never happen in user mode
  options.ring_size = page_size();
  perf_record* const record = must_init(options);
  CHECK_EQ(perf_record_start(record), 0);
  const std::string large(page_size() < 16384 ? page_size() : 16384, 'x');
  for (int i = 0; i < 500; ++i) PERF_MARK("small");
  // These never fit, and no record follows them to carry the kernel's own report.
  for (int i = 0; i < 7; ++i) PERF_MARK(large.c_str());
  CHECK_EQ(perf_record_finish(record), 0);
  const Recorded file;
  CHECK_LE(7, file.lost);
  CHECK_EQ(file.samples.size() + file.lost, 507);
  CHECK_EQ(stats_of(record).lost, file.lost);
  CHECK_EQ(perf_record_close(record), 0);
}

TEST(a_full_disk_leaves_a_whole_file) {
  require_root();
  CHECK_EQ(unshare(CLONE_NEWNS), 0);
  CHECK_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
  CHECK_EQ(mkdir("small", 0755), 0);
  CHECK_EQ(mount("tmpfs", "small", "tmpfs", 0, "size=64k"), 0);
  perf_record_options options = fault_options();
  options.output = "small/perf.data";
  perf_record* const record = must_init(options);
  CHECK_EQ(perf_record_start(record), 0);
  fault(Site::kInside, 2000);
  CHECK_EQ(perf_record_flush(record), -ENOSPC);
  CHECK_CONTAINS(perf_record_error(), "small/perf.data: No space left");
  CHECK_EQ(perf_record_start(record), -ENOSPC);

  const Recorded file("small/perf.data");
  CHECK_LE(1000, file.faults(Site::kInside));
  CHECK_EQ(stats_of(record).samples, file.samples.size());
  CHECK(!file.features.empty());
  CHECK_EQ(perf_record_close(record), -ENOSPC);
}

TEST(a_cpu_that_comes_online_later_is_covered) {
  const int cpu = nth_cpu(1);
  set_cpu_online(cpu, false);
  perf_record* const record = must_init();
  set_cpu_online(cpu, true);
  pin_to(cpu);
  CHECK_EQ(perf_record_start(record), 0);
  fault(Site::kInside, 10);
  CHECK_EQ(perf_record_close(record), 0);
  CHECK_EQ(Recorded().faults(Site::kInside), 10);
}
