// SPDX-License-Identifier: GPL-2.0
#include "persist/line.hpp"

#include <charconv>

#include "core/sample.hpp"
#include "core/text.hpp"
#include "send/encoding.hpp"

namespace tools::persist {
namespace {

using core::escape;
using core::hex;
using core::strf;
namespace marker = perfrecord::marker;

std::string format_number(const marker::Number& number) {
  char text[32];
  const auto print = [&](auto value) { return std::to_chars(text, std::end(text), value).ptr; };
  return {text, std::visit(print, number)};
}

// The kind comes before the colon, so that no string can pass for another kind of marker.
std::string format_marker(const core::Marker& sent) {
  std::string_view data = sent.data;
  if (sent.type == 0) {
    if (data.ends_with('\0')) data.remove_suffix(1);
    return "marker: " + escape(data);
  }
  const auto decoded = marker::decode(sent.type, data);
  if (!decoded) return strf("marker(%#lx): ", sent.type) + hex(data);
  if (const auto* begin = std::get_if<marker::SpanBegin>(&*decoded)) {
    return strf("marker(begin %#lx): ", begin->id) + escape(begin->name);
  }
  if (const auto* value = std::get_if<marker::Value>(&*decoded)) {
    return "marker(value): " + escape(value->name) + "=" + format_number(value->number);
  }
  return strf("marker(end %#lx):", std::get<marker::SpanEnd>(*decoded).id);
}

std::string format_sample(const EventInfo& event, const core::Sample& sample,
                          TracepointPrinter& tracepoints) {
  if (event.name == "marker") {
    if (const auto sent = core::parse_marker(sample)) return format_marker(*sent);
  }
  std::string text = escape(event.name) + ":";
  if (event.attr.type == PERF_TYPE_TRACEPOINT && !sample.raw.empty()) {
    return text + " " + tracepoints.print(event.name, sample.raw);
  }
  if (event.attr.sample_type & PERF_SAMPLE_IP) text += strf(" ip=%#lx", sample.ip);
  if (event.attr.sample_type & PERF_SAMPLE_ADDR) text += strf(" addr=%#lx", sample.addr);
  if (event.attr.sample_type & PERF_SAMPLE_PERIOD) text += strf(" period=%lu", sample.period);
  if (!sample.raw.empty()) text += " raw=" + hex(sample.raw);
  return text;
}

}  // namespace

std::string format_line(const Reader& reader, core::Record record, uint64_t time,
                        TracepointPrinter& tracepoints) {
  const uint32_t type = record.header().type;
  const EventInfo* const event = reader.event_of(record);
  const auto fields = !event                       ? std::nullopt
                      : type == PERF_RECORD_SAMPLE ? core::parse_sample(event->attr, record)
                                                   : core::parse_trailer(event->attr, record);
  const bool has_task =
      fields && event->attr.sample_type & PERF_SAMPLE_TID && type != PERF_RECORD_LOST;
  std::string line =
      strf("%lu.%09lu [%03d] ", time / 1'000'000'000, time % 1'000'000'000, reader.info().cpu);
  line += has_task ? strf("%d/%d ", static_cast<int>(fields->pid), static_cast<int>(fields->tid))
                   : "-/- ";
  if (type == PERF_RECORD_LOST) {
    line += strf("lost: %lu", core::lost_count(record));
  } else if (type == PERF_RECORD_SAMPLE && fields) {
    line += format_sample(*event, *fields, tracepoints);
  } else {
    line += strf("record(%u): ", type) + hex(record.body());
  }
  return line + "\n";
}

}  // namespace tools::persist
