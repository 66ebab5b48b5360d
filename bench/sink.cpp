// SPDX-License-Identifier: GPL-2.0
#include "sink.hpp"

#include <bit>

namespace bench {
namespace {

size_t pages_for(size_t payload_size) {
  constexpr size_t kOtherFields = 512;  // with the deepest call chain that a row asks for
  if (options.ring_pages) return options.ring_pages;
  const size_t bytes = batch_for(payload_size) * (payload_size + kOtherFields);
  return std::bit_ceil(bytes / core::page_size() + 1);
}

}  // namespace

std::string_view payload(size_t size) {
  static const std::string text = [] {
    std::string letters = "M";
    while (letters.size() < PERF_MARKER_MAX_SIZE) letters += 'a' + letters.size() % 26;
    return letters;
  }();
  return std::string_view(text).substr(0, size);
}

size_t count_copies(std::string_view bytes, std::string_view text) {
  size_t count = 0;
  for (size_t at = bytes.find(text); at != bytes.npos; at = bytes.find(text, at + 1)) ++count;
  return count;
}

size_t batch_for(size_t payload_size) {
  return payload_size > 1024 ? 32 : 256;
}

Sink::Sink(core::Event event, size_t payload_size, size_t pages)
    : event_(std::move(event)), ring_(event_.fd(), pages ? pages : pages_for(payload_size)) {}

void Sink::read(const std::function<void(const core::Sample&)>& visit) {
  ring_.drain([&](core::Record record) {
    if (record.header().type != PERF_RECORD_SAMPLE) return;
    const auto sample = core::parse_sample(event_.attr(), record);
    if (!sample) throw std::runtime_error("a sample is shorter than its fields");
    visit(*sample);
  });
}

void Sink::expect(size_t count, const Accept& accept) {
  size_t good = 0;
  size_t bad = 0;
  read([&](const core::Sample& sample) { ++(accept(sample) ? good : bad); });
  expect_count("records with the wrong contents", bad, 0);
  expect_count("records that arrived", good, count);
}

void Sink::expect_markers(size_t count, uint64_t type, std::string_view data) {
  expect(count, [&](const core::Sample& sample) {
    const auto marker = core::parse_marker(sample);
    return marker && marker->type == type && marker->data == data;
  });
}

perf_event_attr listener(uint64_t sample_type) {
  require(core::markers_supported(), "this kernel has no marker PMU; boot one with the series");
  return core::listener_attr(sample_type);
}

perf_event_attr sampler(uint32_t type, uint64_t config, uint64_t sample_type) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = type;
  attr.config = config;
  attr.sample_period = 1;
  attr.sample_type = sample_type;
  return attr;
}

}  // namespace bench
