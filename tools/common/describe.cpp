// SPDX-License-Identifier: GPL-2.0
#include "common/describe.hpp"

#include <dlfcn.h>

#include <charconv>
#include <cinttypes>
#include <cmath>

#include "core/sys.hpp"
#include "core/text.hpp"
#include "send/encoding.hpp"
#include "common/json.hpp"

namespace marker_tool {
namespace {

namespace marker = perfrecord::marker;

template <typename T>
Field number_field(const char* name, T value) {
  char digits[32];
  char* const end = std::to_chars(digits, std::end(digits), value).ptr;
  return {name ? name : "", {digits, end}, std::isfinite(static_cast<double>(value))};
}

struct Collector : perf_marker_fields {
  Collector()
      : perf_marker_fields{sizeof(perf_marker_fields), text, number<int64_t>, number<uint64_t>,
                           number<double>} {}

  static void text(perf_marker_fields* out, const char* name, const char* value, size_t length) {
    static_cast<Collector*>(out)->fields.push_back(
        {name ? name : "", value ? std::string(value, length) : ""});
  }

  template <typename T>
  static void number(perf_marker_fields* out, const char* name, T value) {
    static_cast<Collector*>(out)->fields.push_back(number_field(name, value));
  }

  std::vector<Field> fields;
};

}  // namespace

std::string Description::line() const {
  switch (kind) {
    case kString:
      return core::escape(std::string_view(text).substr(0, text.size() - text.ends_with('\n')));
    case kBegin:
    case kEnd:
      return core::strf("%s %s%s#%" PRIx64, kind == kBegin ? "begin" : "end",
                        core::escape(text).c_str(), text.empty() ? "" : " ", span);
    case kValue:
      return "value " + core::escape(text) + "=" + fields.front().value;
    case kUnknown:
      return core::strf("type=%#" PRIx64 " data=", type) + fields.front().value;
    case kFields:
      break;
  }
  std::string shown;
  for (const Field& field : fields) {
    shown.append(shown.empty() ? "" : " ").append(core::escape(field.name + "=" + field.value));
  }
  return shown;
}

std::string Description::fields_json() const {
  std::string json = "{";
  for (const Field& field : fields) {
    if (json.size() > 1) json += ',';
    json += json_string(field.name) + ":";
    json += field.is_number ? field.value : json_string(field.value);
  }
  return json + "}";
}

std::string Description::json_members() const {
  constexpr const char* kKinds[] = {"string", "begin", "end", "value", "data", "data"};
  // The type is text, because many JSON readers keep only 53 bits of a number.
  std::string json = core::strf(R"("type":"0x%)" PRIx64 R"(","kind":"%s")", type, kKinds[kind]);
  if (kind != kFields && kind != kUnknown) {
    json += (kind == kString ? R"(,"text":)" : R"(,"name":)") + json_string(text);
  }
  if (span) json += core::strf(R"(,"span":"0x%)" PRIx64 "\"", span);
  if (kind != kString && !span) json += R"(,"fields":)" + fields_json();
  return json;
}

std::string_view text_of(const core::Marker& marker) {
  return marker.data.substr(0, marker.data.size() - marker.data.ends_with('\0'));
}

Describer::Describer(const Words& decoder_paths) {
  for (const std::string& path : decoder_paths) {
    // Without a slash, dlopen() would search the system's folders and not this one.
    const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
    void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) throw core::Error(ENOEXEC, std::string("cannot load a decoder: ") + dlerror());
    void* const decode = dlsym(library, "perf_marker_decode");
    if (!decode) {
      throw core::Error(ENOEXEC, path + " is not a decoder: it must export perf_marker_decode(), " +
                                     "as perf_marker_decoder.h declares it");
    }
    decoders_.push_back(reinterpret_cast<decltype(&perf_marker_decode)>(decode));
  }
}

Description Describer::describe(const core::Marker& marker) const {
  Description shown;
  shown.type = marker.type;
  for (const auto decode : decoders_) {
    Collector collector;
    if (decode(marker.type, marker.data.data(), marker.data.size(), &collector) > 0) {
      shown.fields = std::move(collector.fields);
      return shown;
    }
  }

  const auto decoded = marker::decode(marker.type, marker.data);
  if (marker.type == PERF_MARKER_TYPE_STRING) {
    shown.kind = Description::kString;
    shown.text = text_of(marker);
  } else if (!decoded || marker.type > PERF_MARKER_TYPE_VALUE) {
    shown.kind = Description::kUnknown;
    shown.fields.push_back({"hex", core::hex(marker.data)});
  } else if (const auto* begin = std::get_if<marker::SpanBegin>(&*decoded)) {
    shown.kind = Description::kBegin;
    shown.text = begin->name;
    shown.span = begin->id;
  } else if (const auto* end = std::get_if<marker::SpanEnd>(&*decoded)) {
    shown.kind = Description::kEnd;
    shown.span = end->id;
  } else {
    const auto& value = std::get<marker::Value>(*decoded);
    shown.kind = Description::kValue;
    shown.text = value.name;
    shown.fields.push_back(
        std::visit([](auto number) { return number_field("value", number); }, value.number));
  }
  return shown;
}

}  // namespace marker_tool
