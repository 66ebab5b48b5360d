// SPDX-License-Identifier: GPL-2.0
// Payloads that say who sent them and where to, and the check of what arrives.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "support/listener.hpp"

namespace stress {

// The type of every marker that is written, since all senders share a descriptor's type.
constexpr uint64_t kWriteType = 7;
constexpr uint64_t kAnyListener = 0;

struct Stamp {
  uint64_t checksum;  // of all that follows, the filling included
  uint64_t type;
  uint64_t listener;  // the id of the one that it was sent to, or kAnyListener
  uint64_t sequence;
  uint64_t stream;  // one for each sending thread, ever
  uint32_t pid;
  uint32_t tid;
};

// Makes `payload` a stamp and `filling` more bytes.
void stamp_payload(std::string& payload, const Stamp& stamp, size_t filling);

// Follows one ring.
class Checker {
 public:
  // Returns what is wrong with the record, or null.
  const char* check(const perf_event_attr& attr, support::Record record);

  uint64_t markers = 0;
  uint64_t timer_samples = 0;

 private:
  // The next sequence number that may come, by listener and stream. Losses leave gaps.
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> next_;
};

// Consumes the ring, and fails the test at the first bad record.
void drain(support::Ring& ring, const perf_event_attr& attr, Checker& checker);

}  // namespace stress
