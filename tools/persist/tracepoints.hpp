// SPDX-License-Identifier: GPL-2.0
// What libtracefs and libtraceevent know: where tracefs is, and what tracepoints' records mean.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

struct tep_event;
struct tep_handle;

namespace tools::persist {

// Mounts it if need be. Throws core::Error.
std::string find_tracefs();

// perf.data's tracing data for events named SYSTEM:EVENT. Throws core::Error.
std::string tracing_data(const std::vector<std::string>& events);

class TracepointPrinter {
 public:
  TracepointPrinter();
  TracepointPrinter(const TracepointPrinter&) = delete;
  TracepointPrinter& operator=(const TracepointPrinter&) = delete;
  ~TracepointPrinter();

  // As the tracepoint prints itself, escaped. In hex, after one warning, if it has no format.
  std::string print(const std::string& event, std::string_view raw);

 private:
  tep_event* load(const std::string& event);

  tep_handle* tep_;
  std::map<std::string, tep_event*> events_;
  bool has_symbols_ = false;
  std::string padded_;
};

}  // namespace tools::persist
