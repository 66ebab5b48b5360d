// SPDX-License-Identifier: GPL-2.0
// libFuzzer target: the input scribbles over an area between the recorder's passes and during them.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/sample.hpp"
#include "record/area_reader.hpp"

using namespace perfrecord;
using marker::Chunk;

namespace {

constexpr size_t kChunks = 2;

void scribble(FuzzedDataProvider& input, const marker::Area& area) {
  const auto index = input.ConsumeIntegralInRange<size_t>(0, kChunks - 1);
  Chunk& chunk = area.chunk(index);
  switch (input.ConsumeIntegralInRange(0, 5)) {
    case 0:
      area.header->states[index] = input.ConsumeIntegral<uint64_t>();
      break;
    case 1:
      area.header->states[index] = input.ConsumeIntegralInRange(marker::kFree, marker::kFull);
      break;
    case 2:
      chunk.used = input.ConsumeIntegral<uint64_t>();
      break;
    case 3:
      area.header->lost = input.ConsumeIntegral<uint64_t>();
      break;
    case 4: {
      const auto at = input.ConsumeIntegralInRange<size_t>(0, Chunk::kRoom);
      input.ConsumeData(chunk.entries + at, std::min<size_t>(Chunk::kRoom - at, 48));
      break;
    }
    default: {  // an entry where a sender would put it, so that the reader gets far
      marker::Entry entry{};
      entry.time = input.ConsumeIntegral<uint64_t>();
      entry.type = input.ConsumeBool();
      entry.size = input.ConsumeIntegralInRange<uint16_t>(0, PERF_MARKER_PAYLOAD_MAX + 8);
      entry.clock = input.PickValueInArray({marker::Clock::kCounter, marker::Clock::kMonotonic});
      entry.is_name = input.ConsumeBool();
      if (chunk.used > Chunk::kRoom - sizeof entry) break;
      memcpy(chunk.entries + chunk.used, &entry, sizeof entry);
      chunk.used += marker::entry_bytes(entry.size);
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  // From the heap, so that ASan sees a read past the last chunk.
  constexpr size_t kBytes = marker::Area::bytes_for(kChunks);
  const std::unique_ptr<void, void (*)(void*)> memory(
      aligned_alloc(alignof(marker::AreaHeader), kBytes), free);
  memset(memory.get(), 0, kBytes);
  const marker::Area area{static_cast<marker::AreaHeader*>(memory.get()), kChunks};
  FuzzedDataProvider input(bytes, size);
  record::AreaReader reader(area, true);
  uint64_t floor = 0, last_newest = 0;
  while (input.remaining_bytes()) {
    for (int i = input.ConsumeIntegralInRange(1, 8); i; --i) scribble(input, area);
    uint64_t newest = last_newest;
    reader.drain([&](core::Record record, uint64_t time) {
      if (record.header().size != record.bytes.size() || record.bytes.size() % 8) abort();
      if (time < floor || time > record::perf_time()) abort();
      newest = std::max(newest, time);
      if (record.header().type == PERF_RECORD_SAMPLE) {
        const auto sample = core::parse_sample(reader.event().attr, record);
        if (!sample || sample->unparsed || !core::parse_marker(*sample)) abort();
      }
      if (input.ConsumeBool()) scribble(input, area);
    });
    floor = std::exchange(last_newest, newest);
  }
  return 0;
}
