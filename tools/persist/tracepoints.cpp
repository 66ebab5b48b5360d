// SPDX-License-Identifier: GPL-2.0
#include "persist/tracepoints.hpp"

#include <event-parse.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "common/tool.hpp"
#include "core/sys.hpp"
#include "core/text.hpp"
#include "data/bytes.hpp"

// libtracefs 1.6 has a header that does not compile as C++.
extern "C" {
const char* tracefs_tracing_dir();
char* tracefs_instance_file_read(struct tracefs_instance* instance, const char* file, int* size);
}

namespace tools::persist {
namespace {

namespace core = perfrecord::core;
using perfrecord::data::put;

constexpr bool kBigEndian = std::endian::native == std::endian::big;

// Empty if it cannot be read.
std::string tracing_file(const std::string& path) {
  const std::unique_ptr<char, decltype(&free)> text(
      tracefs_instance_file_read(nullptr, path.c_str(), nullptr), free);
  return text ? text.get() : "";
}

std::string needed_file(const std::string& path) {
  std::string text = tracing_file(path);
  if (text.empty()) {
    throw core::Error(EACCES, "cannot read " + find_tracefs() + "/" + path +
                                  "; run as root, or let your group read it");
  }
  return text;
}

std::string system_of(const std::string& event) {
  return event.substr(0, event.find(':'));
}

std::string format_of(std::string event) {
  std::ranges::replace(event, ':', '/');
  return needed_file("events/" + event + "/format");
}

void put_name(std::string& out, const std::string& name) {
  out.append(name).push_back('\0');
}

template <typename Size>
void put_sized(std::string& out, const std::string& text) {
  put<Size>(out, text.size());
  out += text;
}

// Linux 7.3 leaves this macro unexpanded in mce_record's format. libtraceevent 1.7 does not know
// it, and would print every field in decimal.
void expand_byte_arrays(std::string& format) {
  constexpr std::string_view kOpening = "__print_dynamic_array(", kClosing = ", sizeof(u8))";
  for (size_t at = 0; (at = format.find(kOpening, at)) != std::string::npos; ++at) {
    const size_t start = at + kOpening.size(), end = format.find(',', start);
    if (end == std::string::npos || format.compare(end, kClosing.size(), kClosing)) continue;
    const std::string field = format.substr(start, end - start);
    format.replace(at, end + kClosing.size() - at,
                   core::strf("__print_hex(__get_dynamic_array(%s), __get_dynamic_array_len(%s))",
                              field.c_str(), field.c_str()));
  }
}

}  // namespace

std::string find_tracefs() {
  tep_set_loglevel(TEP_LOG_NONE);
  const char* const path = tracefs_tracing_dir();
  if (!path) {
    throw core::Error(ENOENT,
                      "tracefs is not mounted; as root, mount -t tracefs none /sys/kernel/tracing");
  }
  return path;
}

// The layout is the one that tools/perf/util/trace-event-read.c reads.
std::string tracing_data(const std::vector<std::string>& events) {
  std::string out = "\x17\x08\x44tracing";
  put_name(out, "0.6");
  put<uint8_t>(out, kBigEndian);
  put<uint8_t>(out, sizeof(long));
  put<uint32_t>(out, core::page_size());
  for (const std::string header : {"header_page", "header_event"}) {
    put_name(out, header);
    put_sized<uint64_t>(out, needed_file("events/" + header));
  }
  put<uint32_t>(out, 0);  // ftrace's own events can go with the rest

  std::map<std::string, std::vector<std::string>> systems;
  for (const std::string& event : events) systems[system_of(event)].push_back(format_of(event));
  put<uint32_t>(out, systems.size());
  for (const auto& [system, formats] : systems) {
    put_name(out, system);
    put<uint32_t>(out, formats.size());
    for (const std::string& format : formats) put_sized<uint64_t>(out, format);
  }

  put_sized<uint32_t>(out, "");  // kallsyms, which perf ignores
  put_sized<uint32_t>(out, tracing_file("printk_formats"));
  put_sized<uint64_t>(out, "");  // saved_cmdlines
  return out;
}

TracepointPrinter::TracepointPrinter() : tep_(tep_alloc()) {
  if (!tep_) throw std::bad_alloc();
  const tep_endian endian = kBigEndian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN;
  tep_set_file_bigendian(tep_, endian);
  tep_set_local_bigendian(tep_, endian);
  tep_set_long_size(tep_, sizeof(long));
}

TracepointPrinter::~TracepointPrinter() {
  tep_free(tep_);
}

tep_event* TracepointPrinter::load(const std::string& name) {
  std::string format;
  try {
    format = format_of(name);
  } catch (const core::Error& error) {
    warn(std::string("printing hex: ") + error.what());
    return nullptr;
  }
  const auto prints = [&](const char* what) { return format.find(what) != std::string::npos; };
  // Some strings are recorded as addresses in the kernel's image.
  if (prints("char *")) tep_parse_printk_formats(tep_, tracing_file("printk_formats").c_str());
  if ((prints("%ps") || prints("%pS")) && !std::exchange(has_symbols_, true)) {
    try {
      tep_parse_kallsyms(tep_, core::read_file("/proc/kallsyms").c_str());
    } catch (const core::Error&) {
      // The addresses are then printed as numbers.
    }
  }
  expand_byte_arrays(format);
  tep_event* event = nullptr;
  tep_parse_format(tep_, &event, format.data(), format.size(), system_of(name).c_str());
  if (!event) warn("printing hex: libtraceevent cannot parse the format of " + name);
  return event;
}

std::string TracepointPrinter::print(const std::string& name, std::string_view raw) {
  const auto [found, is_new] = events_.try_emplace(name);
  if (is_new) found->second = load(name);
  tep_event* const event = found->second;
  if (!event) return core::hex(raw);

  // A field may give a 16-bit offset and length, which libtraceevent does not always check, and
  // user_events let programs choose them.
  padded_.resize((2 << 16) + 1);
  raw.copy(padded_.data(), raw.size());
  tep_record record{};
  record.data = padded_.data();
  record.size = static_cast<int>(raw.size());

  trace_seq text;
  trace_seq_init(&text);
  if (event->flags & TEP_EVENT_FL_FAILED) {
    tep_print_fields(&text, record.data, record.size, event);
  } else {
    tep_print_event(tep_, &text, &record, "%s", TEP_PRINT_INFO);
  }
  std::string_view shown(text.buffer, text.len);
  if (shown.starts_with(' ')) shown.remove_prefix(1);
  std::string line = core::escape(shown);
  trace_seq_destroy(&text);
  memset(padded_.data(), 0, raw.size());
  return line;
}

}  // namespace tools::persist
