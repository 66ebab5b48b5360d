// SPDX-License-Identifier: MIT
#include "common/reader_order.hpp"

#include <algorithm>
#include <queue>

#include "common/reader_stream.hpp"

namespace tools {
namespace {

constexpr char kSpillName[] = "a temporary file in TMPDIR";
constexpr size_t kSpillBlock = 32 << 10;

// A sorted stretch of the spill file. Each record follows its time.
class Run {
 public:
  Run(int fd, format::Section extent) : fd_(fd), unread_(extent) { fetch(); }
  [[nodiscard]] bool empty() const { return position_ == buffer_.size(); }
  [[nodiscard]] uint64_t time() const { return load<uint64_t>(buffer_, position_); }
  [[nodiscard]] core::Record record() const {
    return {std::string_view(buffer_).substr(position_ + 8, length() - 8)};
  }
  void pop() {
    position_ += length();
    fetch();
  }

 private:
  [[nodiscard]] size_t length() const {
    return 8 + load<perf_event_header>(buffer_, position_ + 8).size;
  }

  void fetch() {
    while (unread_.size &&
           buffer_.size() - position_ < std::max(length(), 8 + sizeof(perf_event_header))) {
      const std::string block =
          read_at(fd_, unread_.offset, std::min<uint64_t>(unread_.size, kSpillBlock), kSpillName);
      if (block.empty()) core::throw_errno(std::string("cannot read ") + kSpillName, EIO);
      buffer_ = buffer_.substr(std::exchange(position_, 0)) + block;
      unread_.offset += block.size();
      unread_.size -= block.size();
    }
  }

  int fd_;
  format::Section unread_;
  std::string buffer_;
  size_t position_ = 0;
};

// An external merge sort that can release its oldest records at any moment.
class Sorter {
 public:
  explicit Sorter(size_t memory) : memory_(memory) {}

  void add(uint64_t time, core::Record record) {
    held_.push_back({time, bytes_.size(), record.bytes.size()});
    bytes_ += record.bytes;
    if (bytes_.size() + held_.size() * sizeof(Held) > memory_) spill();
  }

  template <typename Visit>
  void release(uint64_t until, Visit&& visit) {
    sort();
    auto next = held_.begin();
    for (;;) {
      const bool in_memory = next != held_.end() && next->time <= until;
      // On a tie the spilled record goes first, since it was read first.
      if (!heads_.empty() && heads_.top().first <= (in_memory ? next->time : until)) {
        const size_t index = heads_.top().second;
        heads_.pop();
        Run& run = runs_[index];
        visit(run.record());
        run.pop();
        if (run.empty()) {
          run = Run(-1, {});
        } else {
          heads_.emplace(run.time(), index);
        }
      } else if (in_memory) {
        visit(core::Record{bytes_of(*next++)});
      } else {
        break;
      }
    }
    if (heads_.empty()) {
      runs_.clear();
      file_.reset();
    }
    if (next != held_.begin()) forget_before(next);
  }

 private:
  struct Held {
    uint64_t time;
    size_t offset;
    size_t size;
  };
  using Head = std::pair<uint64_t, size_t>;  // a run's next time, and its index

  [[nodiscard]] std::string_view bytes_of(const Held& held) const {
    return std::string_view(bytes_).substr(held.offset, held.size);
  }

  void sort() {
    const auto earlier = [](const Held& a, const Held& b) { return a.time < b.time; };
    if (!std::is_sorted(held_.begin(), held_.end(), earlier)) {
      std::stable_sort(held_.begin(), held_.end(), earlier);
    }
  }

  void forget_before(std::vector<Held>::iterator first_kept) {
    held_.erase(held_.begin(), first_kept);
    std::string kept;
    for (Held& held : held_) {
      kept += bytes_of(held);
      held.offset = kept.size() - held.size;
    }
    bytes_.assign(kept);
  }

  void spill() {
    if (!file_) {
      file_ = temporary_file();
      file_size_ = 0;
    }
    sort();
    const uint64_t start = file_size_;
    std::string block;
    for (const Held& held : held_) {
      block.append(reinterpret_cast<const char*>(&held.time), 8).append(bytes_of(held));
      if (block.size() < kSpillBlock && &held != &held_.back()) continue;
      core::write_all(file_.get(), block, kSpillName);
      file_size_ += block.size();
      block.clear();
    }
    heads_.emplace(held_.front().time, runs_.size());
    runs_.emplace_back(file_.get(), format::Section{start, file_size_ - start});
    held_.clear();
    bytes_.clear();
  }

  size_t memory_;
  std::string bytes_;
  std::vector<Held> held_;
  core::Fd file_;
  uint64_t file_size_ = 0;
  std::vector<Run> runs_;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
};

}  // namespace

uint64_t read_in_order(Reader& reader, const std::function<void(const Entry&)>& visit,
                       const OrderOptions& options) {
  Sorter sorter(options.memory);
  Entry entry;
  uint64_t steps = 0, late = 0, visited_time = 0;
  const auto step = [&] {
    if (++steps % 4096 == 0 && options.progress) options.progress();
  };
  const auto release = [&](core::Record record) {
    step();
    if (!reader.decode(record, entry)) return;
    late += entry.sample.time < visited_time;
    visited_time = std::max(visited_time, entry.sample.time);
    visit(entry);
  };

  // A round empties every ring once. So what is read after the end of a round is no older than
  // anything that was read before that round began.
  uint64_t newest = 0, settled = 0;
  while (const auto record = reader.next()) {
    step();
    if (record->header().type == format::kRecordFinishedRound) {
      sorter.release(std::exchange(settled, newest), release);
    } else if (!reader.decode(*record, entry)) {
      continue;
    } else if (const uint64_t time = entry.sample.time; time && time != UINT64_MAX) {
      newest = std::max(newest, time);
      sorter.add(time, *record);
    } else {
      visit(entry);
    }
  }
  sorter.release(UINT64_MAX, release);
  return late;
}

}  // namespace tools
