// SPDX-License-Identifier: MIT
// Where this process's markers go, and the gate that is open while they go anywhere.
// Nothing in this folder needs the C++ runtime, so a C program links it on its own.
#pragma once

#include "send/area.hpp"

#pragma GCC visibility push(hidden)

namespace perfrecord::marker {

// Those that were inherited, and the self-recorder's.
constexpr size_t kMaxAreas = kMaxInheritedAreas + 1;

struct Routes {
  std::atomic<const uint32_t*> kernel_listens;
  // An area is never unmapped, since a thread may stop within a marker for any length of time.
  std::atomic<size_t> area_count;
  Area areas[kMaxAreas];
  bool kernel_has_markers;
};

extern constinit Routes routes;

// Runs when the library is loaded. Repeating it does nothing.
void find_routes();
// The part of that which reads the environment. It is for a process that has no area yet.
void attach_inherited_areas();

// For the self-recorder, one call at a time. The area is the same each time, and all zeros in a
// forked child. Its header is null if there is no memory.
Area open_own_area();
void close_own_area();

}  // namespace perfrecord::marker

#pragma GCC visibility pop
