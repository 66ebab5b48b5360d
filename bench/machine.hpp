// SPDX-License-Identifier: GPL-2.0
// The machine that the benchmark runs on.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace bench {

// "tcg", "tcg-icount" or "kvm" as qemu/run announces it, and otherwise "native".
std::string accelerator();
bool emulated();
bool counts_instructions();

// Throws unless a loop of known length takes as many nanoseconds as it has instructions.
void check_instruction_clock();

// The CPUs that this program was started with. Rows run on the first.
const std::vector<int>& cpus();
void pin_to(const std::vector<int>& any_of);
inline void pin_to(int cpu) {
  pin_to(std::vector{cpu});
}

// Where tracefs is mounted. Calls require().
std::string tracefs();

// What a reader needs to know to judge the results.
std::map<std::string, std::string> describe_machine();
std::string describe_config();

}  // namespace bench
