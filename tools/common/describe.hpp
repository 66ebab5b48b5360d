// SPDX-License-Identifier: GPL-2.0
// Turns a marker into something to show, with the user's decoders.
#pragma once

#include <perf_marker_decoder.h>

#include "core/sample.hpp"
#include "marker/commands.hpp"

namespace marker_tool {

struct Field {
  std::string name;
  std::string value;       // not escaped
  bool is_number = false;  // and finite, so that JSON can hold it
};

struct Description {
  enum Kind { kString, kBegin, kEnd, kValue, kFields, kUnknown } kind = kFields;
  uint64_t type = 0;
  std::string text;           // a string, or the name of a span or a value; not escaped
  uint64_t span = 0;          // its id
  std::vector<Field> fields;  // a value has one; so has an unknown type, in hex

  // One line that is safe for a terminal, as the series' perf script prints it.
  [[nodiscard]] std::string line() const;
  // The fields, as an object.
  [[nodiscard]] std::string fields_json() const;
  // Everything, as the members of an object.
  [[nodiscard]] std::string json_members() const;
};

// A string marker without the NUL that ends it.
std::string_view text_of(const core::Marker& marker);

class Describer {
 public:
  // Loads the decoders for the life of the process. Throws Error.
  explicit Describer(const Words& decoder_paths = {});
  [[nodiscard]] Description describe(const core::Marker& marker) const;

 private:
  std::vector<decltype(&perf_marker_decode)> decoders_;
};

}  // namespace marker_tool
