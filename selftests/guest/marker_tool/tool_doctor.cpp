// SPDX-License-Identifier: GPL-2.0
// What the tool says about the kernel's route.
#include "guest/marker_tool/tool.hpp"

namespace {

using namespace support;

TEST(doctor_tells_root_and_other_users_what_they_can_do) {
  require_markers();
  require_root();
  set_sysctl("kernel.perf_event_paranoid", 2);
  // Through a descriptor, since the build may be in a folder that others cannot enter.
  const Fd tool =
      open_file(harness::self().substr(0, harness::self().rfind('/')) + "/perf-marker", 0);
  const std::string command = "/proc/self/fd/" + pass_on(tool.get()) + " doctor | tr -s ' '";
  const std::string as_root = harness::shell(command).out;
  CHECK_CONTAINS(as_root, "send markers yes");
  CHECK_CONTAINS(as_root, "listen to the machine yes");
  CHECK_CONTAINS(as_root, "tee library yes");
  become_unprivileged();
  const std::string as_user = harness::shell(command).out;
  CHECK_CONTAINS(as_user, "listen to own programs yes");
  CHECK_CONTAINS(as_user, "listen to the machine no");
  CHECK_CONTAINS(as_user, "run as root or set it to 0");
  CHECK_CONTAINS(as_user, "persistent events no");
}

TEST(with_markers_switched_off_the_tool_says_so_or_takes_the_user_route) {
  require_markers();
  set_sysctl("kernel.perf_event_markers", 0);
  for (const std::string words :
       {"doctor", "emit x", "span s -- true", "tee -- true", "record --route kernel -- true"}) {
    CHECK_CONTAINS(harness::shell("perf-marker " + words + " 2>&1").out,
                   "kernel.perf_event_markers is 0");
  }
  CHECK_CONTAINS(harness::shell("perf-marker record -- perf-marker emit x").err,
                 "1 markers by the user route");
}

}  // namespace
