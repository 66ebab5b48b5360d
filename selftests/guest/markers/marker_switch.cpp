// SPDX-License-Identifier: GPL-2.0
// kernel.perf_event_markers.
#include <fcntl.h>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

namespace {

constexpr const char* kSwitch = "/proc/sys/kernel/perf_event_markers";

void turn(bool on) {
  require_markers();
  set_file(kSwitch, on ? "1" : "0");
}

bool listening() {
  return read_file("/sys/bus/event_source/devices/marker/listening")[0];
}

}  // namespace

ROUTE_TEST(off_refuses_before_the_payload_is_read_and_on_hears_again, kEveryRoute) {
  turn(false);
  Listener listener;
  const std::string_view unreadable(reinterpret_cast<const char*>(4096), 16);
  CHECK_EQ(route.send(listener.fd(), 7, "refused"), -EPERM);
  CHECK_EQ(route.send(listener.fd(), 7, unreadable), -EPERM);
  CHECK_EQ(route.send(listener.fd(), 7, std::string(PERF_MARKER_MAX_SIZE + 1, 'x')), -EPERM);
  CHECK_EQ(listener.count().value, 0);
  turn(true);
  route.say(listener, "heard");
  CHECK_EQ(listener.texts(), Texts{"heard"});
}

TEST(off_refuses_an_empty_marker_that_nobody_would_hear) {
  turn(false);
  CHECK_EQ(send_prctl(7, {}), -EPERM);
}

TEST(the_listening_word_is_0_while_off) {
  const Listener first;
  turn(false);
  CHECK(!listening());
  const Listener second;
  CHECK(!listening());
  turn(true);
  CHECK(listening());
}

TEST(is_1_by_default_and_only_root_sets_it_to_0_or_1) {
  require_markers();
  require_root();
  for (const char* wrong : {"2", "-1", "off"}) {
    CHECK_EQ(harness::error_of([&] { write_file(kSwitch, wrong); }), EINVAL);
  }
  become_unprivileged();
  CHECK_EQ(harness::error_of([] { open_file(kSwitch, O_WRONLY); }), EACCES);
  CHECK_EQ(read_file(kSwitch), "1\n");
}
