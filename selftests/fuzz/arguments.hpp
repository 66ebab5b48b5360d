// SPDX-License-Identifier: GPL-2.0
// Arguments that are mostly valid, so that they get past the first check, and otherwise lie at an
// edge.
#pragma once

#include <perf_marker_abi.h>

#include <string>

#include "program.hpp"
#include "support/campaign.hpp"

namespace fuzz {

// Those that definitions name.
constexpr const char* kTracepoints[] = {"task:task_rename", "sched:sched_process_exit",
                                        "syscalls:sys_enter_getppid"};

// Hands out a step's words, and then variations of them.
struct StepWords {
  const Step* step;
  uint32_t used = 0;
  uint32_t operator()() {
    const uint32_t index = used++;
    return (*step)[index % step->size()] * (1 + 2 * (index / step->size()));
  }
};

// Make each choice in a statement of its own: the order in which a call's arguments are evaluated
// differs between compilers, and a seed must not.
using Dice = support::Dice<StepWords>;

struct Bytes {
  const char* data;
  uint64_t size;
};

// The first call needs root.
uint64_t tracepoint_id();
uint64_t any_word(Dice& dice);
uint64_t marker_type(Dice& dice);
Bytes payload(Dice& dice);
perf_event_attr any_attr(Dice& dice);
std::string event_name(Dice& dice);
// What to write to persistent_events.
std::string command_text(Dice& dice);

}  // namespace fuzz
