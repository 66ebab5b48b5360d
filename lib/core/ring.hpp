// SPDX-License-Identifier: MIT
// The one reader of perf's rings.
#pragma once

#include <perf_marker_abi.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace perfrecord::core {

// One whole record, header included. It borrows its bytes.
struct Record {
  std::string_view bytes;
  [[nodiscard]] perf_event_header header() const {
    perf_event_header header;
    memcpy(&header, bytes.data(), sizeof header);
    return header;
  }
  [[nodiscard]] std::string_view body() const { return bytes.substr(sizeof(perf_event_header)); }
};

// A mapped ring. Not thread-safe. The mapping is not inherited by fork().
class Ring {
 public:
  // A read-only mapping makes a new ring an overwrite ring. Throws Error.
  Ring(int fd, size_t pages, bool writable = true);
  Ring(Ring&& other) noexcept;
  Ring& operator=(Ring&& other) noexcept;
  ~Ring();

  [[nodiscard]] perf_event_mmap_page* control() const { return control_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t head() const;
  [[nodiscard]] uint64_t tail() const;
  // Hands everything before `position` back to the kernel.
  void set_tail(uint64_t position);

  // The record at `position`, if it ends within `available` bytes. It is valid until the next
  // call or until the tail passes it. Throws Error if there is no record there.
  std::optional<Record> at(uint64_t position, uint64_t available);

  // Consumes the records that a forward ring holds now, oldest first.
  template <typename Visit>
  void drain(Visit&& visit) {
    drain_to(head(), visit);
  }
  // The same, up to an earlier head().
  template <typename Visit>
  void drain_to(uint64_t end, Visit&& visit) {
    uint64_t position = tail();
    while (const auto record = at(position, end - position)) {
      visit(*record);
      position += record->bytes.size();
    }
    set_tail(position);
  }

  // Copies of the records in a write_backward ring, oldest first. Exact if the ring is paused.
  std::vector<std::string> snapshot_backward();

 private:
  perf_event_mmap_page* control_;
  const char* data_;
  size_t size_;
  std::string joined_;  // a record that wraps
};

}  // namespace perfrecord::core
