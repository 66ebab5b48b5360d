// SPDX-License-Identifier: MIT
// Sends one marker of each kind. Run it under `perf marker watch`.
#include <perf_marker.h>
#include <stdio.h>

enum { kRequestType = 0x1000 };

static void handle(uint32_t request) {
  PERF_SPANF("request %u", request);  // ends with the block
  PERF_MARK_DATA(kRequestType, &request, sizeof request);
  PERF_MARK_INT("queue depth", 2 - (int)request);
}

int main(void) {
  PERF_MARK("starting");
  const uint64_t all = PERF_SPAN_BEGIN("all requests");
  for (uint32_t request = 1; request <= 2; request++) handle(request);
  PERF_SPAN_END(all);
  PERF_MARKF("handled %d requests", 2);

  puts(perf_marker_enabled() ? "somebody is listening" : "nobody is listening");
  return 0;
}
