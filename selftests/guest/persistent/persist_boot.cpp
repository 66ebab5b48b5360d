// SPDX-License-Identifier: GPL-2.0
// The events that selftests/cmdline defines.
#include <sys/klog.h>

#include "guest/persistent/fixture.hpp"

using namespace persistent;

namespace {

uint64_t bytes_written(const Name& name) {
  uint64_t sum = 0;
  for (const RingInfo& ring : name.info().rings) sum += ring.head;
  return sum;
}

}  // namespace

// Built-in initcalls have all returned by the time that pid 1 becomes init.
TEST(holds_records_from_before_init) {
  const Name name = Name::from_boot("initcalls");
  CHECK_EQ(name.info().origin, "boot");
  size_t by_pid_1 = 0;
  for (const int cpu : possible_cpus()) {
    Tap tap(name, cpu);
    for (const std::string& bytes : tap.samples()) {
      by_pid_1 += parse_sample(tap.attr(), {bytes}).value().pid == 1;
    }
  }
  CHECK_LT(10, by_pid_1);
  // One of the late initcalls of every kernel with tracing.
  CHECK_CONTAINS(tool("tail initcalls").out, "1/1 initcall:initcall_finish: func=late_trace_init");
}

TEST(the_parameter_repeats_and_takes_options) {
  Name::from_boot("renames");
  CHECK_CONTAINS(listing(), "initcalls=initcall:initcall_finish,pages=16\n");
  CHECK_CONTAINS(listing(), "renames=task:task_rename,pages=1,overwrite\n");
}

TEST(a_bad_definition_is_logged_and_skipped) {
  CHECK(!Name::from_boot("misspelt").exists());
  CHECK(Name::from_boot("initcalls").exists());
  constexpr int kReadAll = 3, kSize = 10;
  std::string log(2 * klogctl(kSize, nullptr, 0), '\0');
  CHECK_LT(0, klogctl(kReadAll, log.data(), log.size()));
  CHECK(log.find("skipping \"misspelt=no:such\": No such event") != std::string::npos);
}

TEST(a_machine_check_waits_for_its_reader) {
  const Name name = Name::from_boot("mce");
  const char* const monitor = getenv("QEMU_MONITOR");
  harness::require(monitor, "this test needs qemu/run --monitor");
  // A corrected error raises no exception: the kernel finds it when it next polls the banks.
  set_file("/sys/devices/system/machinecheck/machinecheck0/check_interval", "1");
  const uint64_t before = bytes_written(name);
  write_file(monitor, "mce 1 3 0x9c00000000000005 0 0x1234000 0x8c\n");
  CHECK(eventually([&] { return bytes_written(name) != before; }));

  const harness::Output read = tool("tail --consume mce");
  CHECK_EQ(read.status, 0);
  CHECK_EQ(events_in(read.out).size(), 1);
  CHECK_CONTAINS(read.out, "mce:mce_record: CPU: 1,");
  CHECK_CONTAINS(read.out, "MC3: 9c00000000000005,");
  CHECK_CONTAINS(read.out, "ADDR: 0000000001234000,");
  CHECK_EQ(tool("tail mce").out, "");
}
