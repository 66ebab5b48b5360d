// SPDX-License-Identifier: GPL-2.0
// Pairs the beginnings and ends of spans, and knows which spans a sample is inside.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "common/tasks.hpp"

namespace tools {

// Whose samples count as inside a span. New threads and processes inherit their creator's spans.
enum class SpanScope { kThread, kProcess, kAll };

// Takes the stretches between two log lines as the spans.
struct Between {
  std::string from;
  std::string to;
};

struct SpanOptions {
  std::optional<Between> between;
  SpanScope scope = SpanScope::kThread;
};

// A string marker without the NUL that ends it.
inline std::string_view text_of(const core::Marker& marker) {
  return marker.data.substr(0, marker.data.size() - marker.data.ends_with('\0'));
}

struct Span {
  uint64_t ordinal = 0;  // counts the beginnings, from 0
  uint64_t id = 0;
  Task task;
  uint64_t begin = 0;
  std::string name;
};

class SpanMatcher {
 public:
  // Past these limits the oldest open span is given up.
  static constexpr size_t kMaxOpen = 100'000;
  static constexpr size_t kMaxNameBytes = 8 << 20;

  // Every span that is begun is later ended or abandoned.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void begun(const Span& /*span*/) {}
    virtual void ended(const Span& /*span*/, const core::Sample& /*end*/) {}
    virtual void abandoned(const Span& /*span*/) {}
    virtual void stray_end(const core::Sample& /*end*/) {}
  };

  explicit SpanMatcher(Observer& observer, std::optional<Between> between = {})
      : observer_(observer), between_(std::move(between)) {}

  // Markers must come in time order. True if this one was a beginning or an end.
  bool observe(const core::Sample& sample, const core::Marker& marker);
  // Abandons what is still open.
  void finish();

  [[nodiscard]] uint64_t without_end() const { return without_end_; }
  [[nodiscard]] uint64_t without_begin() const { return without_begin_; }
  [[nodiscard]] Words warnings() const;

 private:
  using Key = std::pair<uint32_t, uint64_t>;  // pid and id

  bool observe_line(const core::Sample& sample, std::string_view line);
  void begin(const core::Sample& sample, uint64_t id, std::string_view name);
  // Abandons the span if it has no `end`.
  void close(uint64_t ordinal, const core::Sample* end);

  Observer& observer_;
  std::optional<Between> between_;
  std::map<uint64_t, Span> open_;
  std::map<Key, uint64_t> ordinals_;
  size_t name_bytes_ = 0;
  uint64_t begun_ = 0;
  uint64_t without_end_ = 0;
  uint64_t without_begin_ = 0;
  bool overflowed_ = false;
};

// The open spans of one name and one thread (or process, or machine) form a lane.
class Coverage {
 public:
  struct Place {
    uint32_t owner;
    uint32_t name;  // the caller's number for it
    uint64_t ordinal;
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the default
    auto operator<=>(const Place&) const = default;
  };

  explicit Coverage(SpanScope scope) : scope_(scope) {}

  [[nodiscard]] Place place_of(const Span& span, uint32_t name) const {
    return {owner_of(span.task), name, span.ordinal};
  }
  void open(const Place& place);
  // True if no older span is open in its lane.
  bool close(const Place& place);
  // Follows forks and exits.
  void observe(core::Record record);

  // For each name, the newest open span that `task` is inside. Valid until the next call.
  const std::vector<Place>& covering(Task task);

 private:
  // A task is inside those spans of `owner` that began before `ordinal`.
  struct Heritage {
    uint32_t owner;
    uint64_t ordinal;
  };

  [[nodiscard]] uint32_t owner_of(Task task) const;
  // False if it has nothing open.
  bool add_covering(const Heritage& from);

  SpanScope scope_;
  std::set<Place> open_;
  uint64_t next_ordinal_ = 0;
  std::unordered_map<uint32_t, std::vector<Heritage>> heritage_;  // nearest first
  std::vector<Place> covering_;
};

}  // namespace tools
