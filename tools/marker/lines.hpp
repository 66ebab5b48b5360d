// SPDX-License-Identifier: GPL-2.0
// Cuts a stream of bytes into string markers. It never allocates, so the tee can use it anywhere.
#pragma once

#include <perf_marker_abi.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace marker_tool {

// A line is sent without its LF or CRLF. One that is too long for a marker is sent in pieces.
class LineSplitter {
 public:
  using Send = void (*)(std::string_view line);
  constexpr explicit LineSplitter(Send send) : send_(send) {}

  // Sends the lines that `bytes` completes, and holds the rest.
  void feed(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view room = first(bytes, sizeof held_ - size_);
      const size_t end = room.find('\n');
      const std::string_view part = first(room, end);
      memcpy(held_ + size_, part.data(), part.size());
      size_ += part.size();
      bytes.remove_prefix(part.size());
      if (end != std::string_view::npos) {
        bytes.remove_prefix(1);
        send_line(send_, {held_, size_});
        size_ = 0;
      } else if (size_ == sizeof held_) {
        const size_t sent = piece_size({held_, size_});
        send_({held_, sent});
        size_ -= sent;
        memmove(held_, held_ + sent, size_);
      }
    }
  }

  // Sends a last line that has no newline.
  void finish() {
    if (size_) send_line(send_, {held_, size_});
    size_ = 0;
  }

  void discard() { size_ = 0; }

  // Sends all of `text` now, whether or not it ends in a newline.
  static void send_lines(Send send, std::string_view text) {
    while (!text.empty()) {
      const std::string_view line = first(text, text.find('\n'));
      send_line(send, line);
      text.remove_prefix(std::min(line.size() + 1, text.size()));
    }
  }

 private:
  static constexpr size_t kMax = PERF_MARKER_MAX_SIZE;

  // substr() can throw, which would tie the tee to libstdc++.
  static std::string_view first(std::string_view text, size_t count) {
    return {text.data(), std::min(count, text.size())};
  }

  // Does not cut a UTF-8 character in two.
  static size_t piece_size(std::string_view line) {
    if (line.size() <= kMax) return line.size();
    for (size_t size = kMax; size > kMax - 4; --size) {
      if ((line[size] & 0xc0) != 0x80) return size;
    }
    return kMax;
  }

  static void send_line(Send send, std::string_view line) {
    if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
    do {
      const size_t size = piece_size(line);
      send(first(line, size));
      line.remove_prefix(size);
    } while (!line.empty());
  }

  Send send_;
  size_t size_ = 0;
  char held_[kMax + 2] = {};  // a full line, its CR, and the byte that shows whether it ends there
};

}  // namespace marker_tool
