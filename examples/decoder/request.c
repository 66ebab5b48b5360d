// SPDX-License-Identifier: MIT
// A decoder for a web server's marker of type 0x1001, which prints as
//   id=7 status=404 seconds=0.25 path=/index.html
// Build: cc -shared -fPIC -o request.so request.c
#include <perf_marker_decoder.h>
#include <string.h>

enum { kRequestType = 0x1001 };

// The path follows, to the end of the marker.
struct request {
  uint64_t id;
  int32_t status;
  uint32_t microseconds;
};

int perf_marker_decode(uint64_t type, const void* data, size_t size,
                       struct perf_marker_fields* out) {
  struct request request;
  if (type != kRequestType || size < sizeof request) return 0;
  memcpy(&request, data, sizeof request);

  out->add_unsigned(out, "id", request.id);
  out->add_signed(out, "status", request.status);
  out->add_double(out, "seconds", request.microseconds / 1e6);
  out->add_text(out, "path", (const char*)data + sizeof request, size - sizeof request);
  return 1;
}
