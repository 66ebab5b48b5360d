// SPDX-License-Identifier: MIT
// What stands between the C ABI and the code behind it, which throws.
#pragma once

#include <cerrno>
#include <cstdio>
#include <new>

#include "core/sys.hpp"

namespace perfrecord::api {

// Plain characters, so that it can be used while the thread or the process exits.
struct Message {
  char text[1024];
};

// Runs `action`. Returns 0, or -errno with errno and `message` set.
template <typename Action>
int guard(Message& message, Action&& action) {
  const auto fail = [&](int code, const char* what) {
    snprintf(message.text, sizeof message.text, "%s", what);
    return code;
  };
  int code = 0;
  try {
    action();
    return 0;
  } catch (const core::Error& error) {
    code = fail(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    code = fail(ENOMEM, "out of memory");
  } catch (const std::exception& error) {
    code = fail(EIO, error.what());
  }
  errno = code;
  return -code;
}

}  // namespace perfrecord::api
