// SPDX-License-Identifier: MIT
// The instructions of a direct read, for each architecture.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace perfrecord::counter {

#if defined(__x86_64__)

struct Cpu {
  static constexpr const char* kMethod = "rdpmc";
  // A file that reads 0 when direct reads are forbidden. Hybrid CPUs have the second.
  static constexpr std::array kSwitches{"/sys/bus/event_source/devices/cpu/rdpmc",
                                        "/sys/bus/event_source/devices/cpu_core/rdpmc"};
  static constexpr const char* kAccessOff =
      "direct reads are off; write 1 to /sys/bus/event_source/devices/cpu*/rdpmc";
  static constexpr uint64_t kAskForAccess = 0;

  static uint64_t counter(uint32_t index) {
    uint64_t low, high;
    asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index - 1));
    return high << 32 | low;
  }
  static uint64_t clock() { return __builtin_ia32_rdtsc(); }
};

#elif defined(__aarch64__)

struct Cpu {
  static constexpr const char* kMethod = "mrs";
  static constexpr std::array kSwitches{"/proc/sys/kernel/perf_user_access"};
  static constexpr const char* kAccessOff =
      "direct reads are off; set kernel.perf_user_access to 1";
  // The rdpmc bit of config1. Its neighbour, "long", is left alone: a 64-bit count of cycles never
  // runs on most cores while a watchdog holds the cycle counter.
  static constexpr uint64_t kAskForAccess = 2;
  static constexpr uint32_t kCycleIndex = 32;
  static constexpr uint32_t kInstructionIndex = 33;  // Armv9.4's PMICNTR_EL0

  // The register's number is part of the instruction.
  template <uint32_t kIndex>
  static uint64_t counter() {
    uint64_t value;
    if constexpr (kIndex == kInstructionIndex) {
      asm volatile("mrs %0, s3_3_c9_c4_0" : "=r"(value));
    } else if constexpr (kIndex == kCycleIndex) {
      asm volatile("mrs %0, pmccntr_el0" : "=r"(value));
    } else {
      asm volatile("mrs %0, pmevcntr%c1_el0" : "=r"(value) : "i"(kIndex - 1));
    }
    return value;
  }

  static uint64_t counter(uint32_t index) {
    static constexpr auto kReaders = []<uint32_t... kN>(std::integer_sequence<uint32_t, kN...>) {
      return std::array{&counter<kN + 1>...};
    }
    (std::make_integer_sequence<uint32_t, kInstructionIndex>());
    // The architecture has no other index.
    return index <= kInstructionIndex ? kReaders[index - 1]() : 0;
  }

  static uint64_t clock() {
    uint64_t value;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
    return value;
  }
};

#else
#error "libperfrecord supports x86-64 and arm64"
#endif

// Differs between live threads, and costs one instruction.
inline uintptr_t this_thread() {
  return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
}

}  // namespace perfrecord::counter
