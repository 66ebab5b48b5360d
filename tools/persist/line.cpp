// SPDX-License-Identifier: GPL-2.0
#include "persist/line.hpp"

#include "core/sample.hpp"
#include "core/text.hpp"

namespace tools::persist {

using core::escape;
using core::hex;
using core::strf;

std::string LineFormatter::describe(const EventInfo& event, const core::Sample& sample) {
  if (event.name == "marker") {
    if (const auto sent = core::parse_marker(sample)) {
      return markers_.describe(sample, *sent).tagged_line();
    }
  }
  std::string text = escape(event.name) + ":";
  if (event.attr.type == PERF_TYPE_TRACEPOINT && !sample.raw.empty()) {
    return text + " " + tracepoints_.print(event.name, sample.raw);
  }
  if (event.attr.sample_type & PERF_SAMPLE_IP) text += strf(" ip=%#lx", sample.ip);
  if (event.attr.sample_type & PERF_SAMPLE_ADDR) text += strf(" addr=%#lx", sample.addr);
  if (event.attr.sample_type & PERF_SAMPLE_PERIOD) text += strf(" period=%lu", sample.period);
  if (!sample.raw.empty()) text += " raw=" + hex(sample.raw);
  return text;
}

std::string LineFormatter::line(const RingInfo& ring, core::Record record, uint64_t time) {
  const uint32_t type = record.header().type;
  const EventInfo* const event = ring.event_of(record);
  const auto fields = !event                       ? std::nullopt
                      : type == PERF_RECORD_SAMPLE ? core::parse_sample(event->attr, record)
                                                   : core::parse_trailer(event->attr, record);
  const bool has_task =
      fields && event->attr.sample_type & PERF_SAMPLE_TID && type != PERF_RECORD_LOST;
  std::string line =
      strf("%lu.%09lu [%03d] ", time / 1'000'000'000, time % 1'000'000'000, ring.cpu);
  line += has_task ? strf("%d/%d ", static_cast<int>(fields->pid), static_cast<int>(fields->tid))
                   : "-/- ";
  if (type == PERF_RECORD_LOST) {
    line += strf("lost: %lu", core::lost_count(record));
  } else if (type == PERF_RECORD_SAMPLE && fields) {
    line += describe(*event, *fields);
  } else {
    line += strf("record(%u): ", type) + hex(record.body());
  }
  return line + "\n";
}

}  // namespace tools::persist
