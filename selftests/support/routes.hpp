// SPDX-License-Identifier: GPL-2.0
// Every way to send a marker behind one signature, and tests that run once for each.
#pragma once

#include <span>

#include "core/send.hpp"
#include "support/listener.hpp"

namespace support {

// Sets of routes.
enum Routes : unsigned {
  kPrctlAll = 1 << 0,
  kSyscallAll = 1 << 1,
  kPrctl = 1 << 2,
  kSyscall = 1 << 3,
  kIoctl = 1 << 4,
  kWrite = 1 << 5,
  kWritev = 1 << 6,
  kUringCmd = 1 << 7,
  kUringWrite = 1 << 8,

  kToEveryone = kPrctlAll | kSyscallAll,
  kWrites = kWrite | kWritev | kUringWrite,  // they use the descriptor's type
  kToDescriptor = kPrctl | kSyscall | kIoctl | kUringCmd | kWrites,
  kEveryRoute = kToEveryone | kToDescriptor,
};

struct Route {
  const char* name;
  Routes kind;
  // 0 or -errno. Routes to everyone ignore `fd`; writes set its type first. Thread-safe, but
  // for that type.
  int (*send)(int fd, uint64_t type, std::string_view data);

  [[nodiscard]] bool is(unsigned routes) const { return kind & routes; }
  // Sends a string, and fails the test on an error.
  void say(const Event& listener, std::string_view text) const;
};

// Those that this program has: a 32-bit one lacks the system call.
std::span<const Route> all_routes();

// Sends a string to every listener, and fails the test on an error.
void say(std::string_view text);

bool add_route_tests(const char* file, const char* name, unsigned routes,
                     void (*body)(const Route&));

}  // namespace support

// Declares FILE.NAME.ROUTE for each of `routes`. The body sees `route`.
#define ROUTE_TEST(name, routes)                                                                   \
  static void test_##name(const support::Route& route);                                            \
  static const bool added_##name = support::add_route_tests(__FILE__, #name, routes, test_##name); \
  static void test_##name(const support::Route& route)
