// SPDX-License-Identifier: GPL-2.0
// Lockdown lasts until the reboot.
#include "guest/persistent/reboots.hpp"

using namespace persistent;

TEST(confidentiality_closes_the_rings_and_leaves_a_task_its_markers) {
  const Name name = Name::from_boot("crash");
  if (!before_the_reboot()) {
    // The first half sends this only once all its checks have passed.
    CHECK_CONTAINS(tool("tail --previous crash").out, "marker: locked out, and still recorded");
    return;
  }
  harness::shell("mount -t securityfs securityfs /sys/kernel/security");
  write_file("/sys/kernel/security/lockdown", "confidentiality");
  CHECK_EQ(name.refusal(nth_cpu(0), kObserver), EPERM);
  CHECK_EQ(name.refusal(nth_cpu(0), kConsumer), EPERM);
  for (const std::string& file : {tracefs("persistent_events"), name.path("previous")}) {
    if (!access(file.c_str(), F_OK)) CHECK_EQ(error_of([&] { open_file(file, O_RDONLY); }), EPERM);
  }
  CHECK_CONTAINS(tool("tail crash").err, "lockdown");

  Listener own;
  say("mine");
  CHECK_EQ(own.texts(), Texts{"mine"});
  say("locked out, and still recorded");
  end_the_boot("/proc/sysrq-trigger", "b");
}
