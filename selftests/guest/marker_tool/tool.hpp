// SPDX-License-Identifier: GPL-2.0
// Runs perf-marker and hears what it sends.
#pragma once

#include "guest/library/both_routes.hpp"
#include "support/system.hpp"

namespace support {

struct Outcome : harness::Output {
  std::vector<Heard> markers;
  [[nodiscard]] Texts texts() const { return texts_of(markers); }
};

// Runs a command line and hears it and all its children. Once in a test.
inline Outcome hear(const std::string& command, std::string_view input = {}) {
  Ear ear;
  const harness::Output output = harness::shell(command, input);
  return {output, ear.take()};
}

inline std::string helper_command(const std::string& name) {
  return harness::self() + " --helper " + name;
}

}  // namespace support
