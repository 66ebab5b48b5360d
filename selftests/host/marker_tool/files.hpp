// SPDX-License-Identifier: GPL-2.0
// What the host's tests of perf-marker share.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "harness/harness.hpp"
#include "host/marker_tool/builder.hpp"

namespace testdata {

inline void save(std::string_view bytes, const std::string& path = "perf.data") {
  namespace core = perfrecord::core;
  core::write_all(core::open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes, path);
}

inline harness::Output succeed(const std::string& command, std::string_view input = {}) {
  harness::Output output = harness::shell(command, input);
  if (output.status)
    FAIL(command + " ended with " + std::to_string(output.status) + ": " + output.err);
  return output;
}

inline void expect_error(const std::string& command, int status, std::string_view message) {
  const harness::Output output = harness::shell(command);
  CHECK_CONTAINS(output.err, message);
  CHECK_EQ(output.status, status);
}

}  // namespace testdata
