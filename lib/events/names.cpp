// SPDX-License-Identifier: MIT
#include "events/names.hpp"

#include <perfmon/pfmlib_perf_event.h>

#include <algorithm>

#include "core/parse.hpp"
#include "core/sys.hpp"
#include "core/text.hpp"

namespace perfrecord::events {
namespace {

perf_event_attr look_up(const std::string& name, int modes) {
  // libpfm4 is never shut down: the program may be using it too.
  static const int started = pfm_initialize();
  if (started != PFM_SUCCESS) {
    throw core::Error(ENOTSUP, std::string("cannot start libpfm4: ") + pfm_strerror(started));
  }
  perf_event_attr attr{};
  attr.size = sizeof attr;
  pfm_perf_encode_arg_t request{};
  request.attr = &attr;
  request.size = sizeof request;
  const int result = pfm_get_os_event_encoding(name.c_str(), modes, PFM_OS_PERF_EVENT, &request);
  if (result != PFM_SUCCESS) {
    throw core::Error(EINVAL,
                      "bad event " + quote(name) + ": " + pfm_strerror(result) +
                          "; use a libpfm4 name, such as cycles, instructions or cpu-clock");
  }
  attr.size = sizeof attr;
  // libpfm4 sets this by default, and PMUs that cannot tell guests apart refuse it. open_event()
  // sets it again for those that insist on it.
  if (!attr.exclude_host) attr.exclude_guest = 0;
  return attr;
}

}  // namespace

std::vector<Named> parse(std::string_view list, size_t limit, bool kernel_too) {
  std::vector<Named> events;
  while (!list.empty()) {
    const size_t end = std::min(list.find(','), list.size());
    const std::string name(core::trim(list.substr(0, end)));
    list.remove_prefix(std::min(end + 1, list.size()));
    if (name.empty()) continue;
    if (events.size() == limit) {
      throw core::Error(E2BIG, core::strf("too many events; name at most %zu", limit));
    }
    events.push_back({name, look_up(name, kernel_too ? PFM_PLM0 | PFM_PLM3 : PFM_PLM3)});
  }
  if (events.empty()) throw core::Error(EINVAL, "no event is named; try cycles or cpu-clock");
  return events;
}

perf_event_attr plain_attr(uint32_t type, uint64_t config) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = type;
  attr.config = config;
  attr.exclude_kernel = 1;
  attr.exclude_hv = 1;
  return attr;
}

std::string quote(std::string_view text) {
  constexpr size_t kShown = 120;
  return '"' + core::escape(text.substr(0, kShown)) + (text.size() > kShown ? "...\"" : "\"");
}

}  // namespace perfrecord::events
