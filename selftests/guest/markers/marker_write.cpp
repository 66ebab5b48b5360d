// SPDX-License-Identifier: GPL-2.0
// What is special to write() and its relatives.
#include <fcntl.h>
#include <sys/uio.h>

#include <cstdio>

#include "support/routes.hpp"
#include "support/system.hpp"

using namespace support;

TEST(the_type_is_0_at_first_and_then_the_last_one_set) {
  Listener listener;
  CHECK_EQ(write(listener.fd(), "text", 4), 4);  // the added NUL is not counted
  CHECK_EQ(listener.one().type, 0);
  for (const unsigned long type : {5, 6, 0}) {
    listener.control(PERF_EVENT_IOC_SET_MARKER_TYPE, type);
    CHECK_EQ(send_ioctl(listener.fd(), 99, "leaves it alone"), 0);
    CHECK_EQ(listener.one().type, 99);
    for (int i = 0; i < 2; ++i) {
      CHECK_EQ(write(listener.fd(), "text", 4), 4);
      CHECK_EQ(listener.one().type, type);
    }
  }
}

TEST(the_type_belongs_to_one_listener_and_its_copies) {
  Listener listener(inherited_attr(), Scope::of_task(0, pin_to()));
  Listener other;
  harness::in_child([&] { listener.control(PERF_EVENT_IOC_SET_MARKER_TYPE, 5); });
  const Fd duplicate(dup(listener.fd()));
  harness::in_child([&] { CHECK_EQ(send_write(duplicate.get(), "x"), 0); });
  CHECK_EQ(listener.one().type, 5);
  CHECK_EQ(send_write(other.fd(), "x"), 0);
  CHECK_EQ(other.one().type, 0);
}

TEST(dprintf_is_one_marker) {
  Listener listener;
  CHECK_EQ(dprintf(listener.fd(), "frame %d of %s\n", 3, "ten"), 15);
  CHECK_EQ(listener.texts(), Texts{"frame 3 of ten\n"});
}

TEST(writev_gathers_one_marker) {
  Listener listener;
  std::string payload = pattern(PERF_MARKER_MAX_SIZE);
  std::vector<iovec> parts;
  for (size_t at = 0; at < payload.size(); at += 64) {
    parts.push_back({payload.data() + at, 64});
    parts.push_back({nullptr, 0});
  }
  CHECK_EQ(writev(listener.fd(), parts.data(), parts.size()), payload.size());
  CHECK_EQ(listener.texts(), Texts{payload});

  parts.push_back({payload.data(), 1});
  CHECK_EQ(writev(listener.fd(), parts.data(), parts.size()), -1);
  CHECK_EQ(errno, EMSGSIZE);
  CHECK_EQ(listener.texts(), Texts{});
}

TEST(an_empty_write_is_a_marker_and_an_empty_writev_is_none) {
  Listener listener;
  const iovec empty{nullptr, 0};
  CHECK_EQ(writev(listener.fd(), &empty, 0), 0);
  CHECK_EQ(writev(listener.fd(), &empty, 1), 0);
  CHECK_EQ(listener.count().value, 0);
  CHECK_EQ(write(listener.fd(), "", 0), 0);
  CHECK_EQ(listener.texts(), Texts{""});
}

TEST(no_flag_makes_a_write_wait) {
  Listener listener;
  char text[] = "now";
  const iovec part{text, 3};
  CHECK_EQ(pwritev2(listener.fd(), &part, 1, -1, RWF_NOWAIT), 3);
  CHECK_EQ(fcntl(listener.fd(), F_SETFL, O_NONBLOCK | O_APPEND), 0);
  CHECK_EQ(write(listener.fd(), text, 3), 3);
  CHECK_EQ(listener.texts(), (Texts{"now", "now"}));
}

TEST(a_shell_can_write_to_a_listener) {
  Listener listener;
  CHECK_EQ(dup2(listener.fd(), 9), 9);
  CHECK_EQ(harness::shell("echo from a script >&9").status, 0);
  CHECK_EQ(listener.texts(), Texts{"from a script\n"});
}
