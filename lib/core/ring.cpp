// SPDX-License-Identifier: MIT
#include "core/ring.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "core/sys.hpp"

namespace perfrecord::core {

Ring::Ring(int fd, size_t pages, bool writable) : size_(pages * page_size()) {
  void* const map = mmap(nullptr, size_ + page_size(), PROT_READ | (writable ? PROT_WRITE : 0),
                         MAP_SHARED, fd, 0);
  if (map == MAP_FAILED) throw_errno(strf("cannot map a ring of %zu pages", pages));
  control_ = static_cast<perf_event_mmap_page*>(map);
  data_ = static_cast<const char*>(map) + page_size();
}

Ring::Ring(Ring&& other) noexcept
    : control_(std::exchange(other.control_, nullptr)), data_(other.data_), size_(other.size_) {}

Ring& Ring::operator=(Ring&& other) noexcept {
  std::swap(control_, other.control_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Ring::~Ring() {
  if (control_) munmap(control_, size_ + page_size());
}

// The acquire and the release pair with barriers B and A of perf_output_put_handle().
uint64_t Ring::head() const {
  return __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE);
}

uint64_t Ring::tail() const {
  return __atomic_load_n(&control_->data_tail, __ATOMIC_ACQUIRE);
}

void Ring::set_tail(uint64_t position) {
  __atomic_store_n(&control_->data_tail, position, __ATOMIC_RELEASE);
}

std::optional<Record> Ring::at(uint64_t position, uint64_t available) {
  if (available < sizeof(perf_event_header) || !size_) return std::nullopt;
  const size_t offset = position & (size_ - 1);
  const size_t length =
      offset % 8 ? 0 : Record{{data_ + offset, sizeof(perf_event_header)}}.header().size;
  if (length < sizeof(perf_event_header) || length % 8 || length > size_) {
    throw Error(EBADMSG, strf("the ring holds no record at offset %zu", offset));
  }
  if (length > available) return std::nullopt;
  if (offset + length <= size_) return Record{{data_ + offset, length}};
  joined_.assign(data_ + offset, size_ - offset).append(data_, offset + length - size_);
  return Record{joined_};
}

std::vector<std::string> Ring::snapshot_backward() {
  // The head counts down from 0, so its negation is all that was ever written.
  uint64_t position = head();
  uint64_t available = std::min<uint64_t>(-position, size_);
  std::vector<std::string> records;
  while (const auto record = at(position, available)) {
    records.emplace_back(record->bytes);
    position += record->bytes.size();
    available -= record->bytes.size();
  }
  std::reverse(records.begin(), records.end());
  return records;
}

}  // namespace perfrecord::core
