// SPDX-License-Identifier: GPL-2.0
// Runs perf-marker and hears what it sends.
#pragma once

#include "support/listener.hpp"
#include "support/system.hpp"

namespace support {

struct Outcome : harness::Output {
  std::vector<Heard> markers;
  [[nodiscard]] Texts texts() const { return texts_of(markers); }
};

// Runs a command line on one CPU, with a listener on it and on all its children.
inline Outcome hear(const std::string& command, std::string_view input = {}) {
  Listener listener(inherited_attr(), Scope::of_task(0, pin_to()), 64);
  const harness::Output output = harness::shell(command, input);
  CHECK_EQ(listener.count().lost, 0);
  return {output, listener.take()};
}

inline std::string helper_command(const std::string& name) {
  return harness::self() + " --helper " + name;
}

}  // namespace support
