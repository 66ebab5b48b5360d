// SPDX-License-Identifier: MIT
// perf_marker.h. Nothing here needs the C++ runtime, so a C program links it on its own.
#include <fcntl.h>
#include <perf_marker.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "api/keep_errno.hpp"
#include "core/send.hpp"
#include "send/encoding.hpp"

static_assert(PERF_MARKER_PAYLOAD_MAX == PERF_MARKER_MAX_SIZE);

// The architecture's largest page. Copy relocations make the array's size part of the ABI.
#ifdef __x86_64__
constexpr size_t kGateBytes = 4096;
#else
constexpr size_t kGateBytes = 65536;
#endif

// Mapping the kernel's page over an array, rather than pointing at it, saves each call site a load.
alignas(kGateBytes) uint32_t perf_marker_gate[kGateBytes / sizeof(uint32_t)];

namespace perfrecord::marker {
namespace {

using api::KeepErrno;

bool supported;
std::atomic<uint64_t> last_span_id;

bool map_gate() {
  const size_t page = sysconf(_SC_PAGESIZE);
  if (page > kGateBytes || reinterpret_cast<uintptr_t>(perf_marker_gate) % page) return false;
  const int fd = open("/sys/bus/event_source/devices/marker/listening", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  const bool mapped =
      mmap(perf_marker_gate, page, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
  close(fd);
  // A failed MAP_FIXED may have unmapped what was there.
  if (!mapped) {
    (void)mmap(perf_marker_gate, page, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }
  return mapped;
}

// The earliest priority open to programs, so that their own constructors can send markers.
[[gnu::constructor(101)]] void start_up() {
  const KeepErrno keep;
  // Ids start far apart after an exec, and in two copies of the library within one process.
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const uint64_t seed =
      (now.tv_sec * 1'000'000'000ULL + now.tv_nsec) ^ reinterpret_cast<uintptr_t>(&last_span_id);
  // Below 2^52, so that an id survives a JSON reader's doubles.
  last_span_id = seed * 0x9e3779b97f4a7c15 >> 12;

  supported = access("/sys/bus/event_source/devices/marker/type", F_OK) == 0;
  // Without the page, only the kernel knows whether anybody listens: always ask it.
  if (supported && !map_gate()) perf_marker_gate[0] = 1;
}

int send(uint64_t type, const void* data, size_t size, unsigned long target = core::kToAll) {
  if (size > PERF_MARKER_PAYLOAD_MAX) return -EMSGSIZE;
  const KeepErrno keep;
  return core::send_prctl(type, {static_cast<const char*>(data), size}, target);
}

int send(const Payload& payload) {
  if (!payload) return -EMSGSIZE;
  return send(payload.type(), payload.bytes().data(), payload.bytes().size());
}

int send_value(const char* name, Number number) {
  if (!perf_marker_enabled()) return 0;
  return name ? send(encode_value(name, number)) : -EINVAL;
}

}  // namespace

uint64_t new_span_id() {
  return last_span_id.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace perfrecord::marker

using namespace perfrecord::marker;

int perf_marker_supported() {
  return supported;
}

int perf_marker_send(uint64_t type, const void* data, size_t size) {
  return perf_marker_enabled() ? send(type, data, size) : 0;
}

int perf_marker_send_to(int fd, uint64_t type, const void* data, size_t size) {
  if (!supported) return -ENOSYS;
  return fd < 0 ? -EBADF : send(type, data, size, perfrecord::core::to_fd(fd));
}

int perf_marker_string(const char* text) {
  if (!perf_marker_enabled()) return 0;
  return text ? send(PERF_MARKER_TYPE_STRING, text, strlen(text)) : -EINVAL;
}

int perf_marker_vprintf(const char* format, va_list args) {
  if (!perf_marker_enabled()) return 0;
  if (!format) return -EINVAL;
  const KeepErrno keep;
  // Most strings are short, and the caller's stack may be too.
  char small[512];
  va_list first;
  va_copy(first, args);
  const int size = vsnprintf(small, sizeof small, format, first);
  va_end(first);
  if (size < 0) return errno == EOVERFLOW ? -EMSGSIZE : -EINVAL;
  if (size < static_cast<int>(sizeof small)) return send(PERF_MARKER_TYPE_STRING, small, size);
  if (size > PERF_MARKER_PAYLOAD_MAX) return -EMSGSIZE;

  char* large = nullptr;
  const int length = vasprintf(&large, format, args);
  if (length < 0) return -ENOMEM;
  const int result = send(PERF_MARKER_TYPE_STRING, large, length);
  free(large);
  return result;
}

int perf_marker_printf(const char* format, ...) {
  va_list args;
  va_start(args, format);
  const int result = perf_marker_vprintf(format, args);
  va_end(args);
  return result;
}

int perf_marker_int(const char* name, int64_t value) {
  return send_value(name, value);
}

int perf_marker_uint(const char* name, uint64_t value) {
  return send_value(name, value);
}

int perf_marker_double(const char* name, double value) {
  return send_value(name, value);
}

uint64_t perf_marker_span_begin(const char* name) {
  if (!perf_marker_enabled() || !name) return 0;
  const uint64_t id = new_span_id();
  return send(encode_span_begin(id, name)) == 0 ? id : 0;
}

uint64_t perf_marker_span_beginf(const char* format, ...) {
  if (!perf_marker_enabled() || !format) return 0;
  const KeepErrno keep;
  char name[PERF_MARKER_NAME_MAX + 1];
  va_list args;
  va_start(args, format);
  const int size = vsnprintf(name, sizeof name, format, args);
  va_end(args);
  return size < 0 || size > PERF_MARKER_NAME_MAX ? 0 : perf_marker_span_begin(name);
}

int perf_marker_span_end(uint64_t id) {
  return id && perf_marker_enabled() ? send(encode_span_end(id)) : 0;
}

int perf_marker_span_enter(uint64_t id) {
  return id && perf_marker_enabled() ? send(encode_span_enter(id)) : 0;
}

int perf_marker_span_leave(uint64_t id) {
  return id && perf_marker_enabled() ? send(encode_span_leave(id)) : 0;
}
