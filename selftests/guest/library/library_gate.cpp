// SPDX-License-Identifier: GPL-2.0
// What perf_marker.h does with the kernel's listeners alone.
#include <perf_marker.h>

#include "guest/library/recorded.hpp"
#include "support/listener.hpp"
#include "support/system.hpp"

using namespace support;

TEST(arguments_are_evaluated_only_while_somebody_listens) {
  require_markers();
  CHECK_EQ(perf_marker_supported(), 1);
  int calls = 0;
  const auto mark = [&] { PERF_MARKF("call %d", ++calls); };
  CHECK(eventually([] { return !perf_marker_enabled(); }));
  mark();
  CHECK_EQ(calls, 0);
  {
    Listener listener;
    mark();
    CHECK_EQ(listener.one().text(), "call 1");
  }
  CHECK(eventually([] { return !perf_marker_enabled(); }));
  mark();
  CHECK_EQ(calls, 1);
}

TEST(send_to_reaches_one_listener) {
  Listener chosen, other;
  CHECK_EQ(perf_marker_send_to(chosen.fd(), 9, "x", 1), 0);
  CHECK_EQ(chosen.one().type, 9);
  CHECK(other.take().empty());
}

TEST(the_gate_is_the_kernels_again_after_a_recording_by_the_user_route) {
  require_markers();
  perf_record_options options = library::fault_options();
  options.markers = "user";
  CHECK(eventually([] { return !perf_marker_enabled(); }));
  perf_record* const record = library::must_init(options);
  CHECK(perf_marker_enabled());
  CHECK_EQ(perf_record_close(record), 0);
  CHECK(!perf_marker_enabled());
  Listener listener;
  PERF_MARK("heard");
  CHECK_EQ(listener.one().text(), "heard");
}
