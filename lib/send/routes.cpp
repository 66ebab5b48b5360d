// SPDX-License-Identifier: MIT
#include "send/routes.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "api/keep_errno.hpp"
#include "send/user_route.hpp"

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

constexpr uint32_t kNever = 0, kAlways = 1;
constexpr int kWritable = PROT_READ | PROT_WRITE;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

bool gate_is_kernels;
size_t inherited_areas;

// The kernel's "somebody listens" word, or null.
void* map_listening(void* at) {
  const int fd = open("/sys/bus/event_source/devices/marker/listening", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return nullptr;
  void* const page = mmap(at, getpagesize(), PROT_READ, MAP_SHARED | (at ? MAP_FIXED : 0), fd, 0);
  close(fd);
  if (page != MAP_FAILED) return page;
  // A failed MAP_FIXED may have unmapped what was there.
  if (at) (void)mmap(at, getpagesize(), kWritable, kPrivate | MAP_FIXED, -1, 0);
  return nullptr;
}

void store_gate(uint32_t value) {
  __atomic_store_n(perf_marker_gate, value, __ATOMIC_RELAXED);
}

void leave_gate_to_kernel() {
  if (!routes.kernel_has_markers) return store_gate(0);
  if (gate_is_kernels) return;
  const size_t page = getpagesize();
  gate_is_kernels = page <= kGateBytes &&
                    reinterpret_cast<uintptr_t>(perf_marker_gate) % page == 0 &&
                    map_listening(perf_marker_gate);
  // Without the page, only the kernel knows whether anybody listens: always ask it.
  if (!gate_is_kernels) store_gate(1);
}

bool hold_gate_open() {
  if (routes.kernel_listens == perf_marker_gate) {
    const auto* const word = static_cast<const uint32_t*>(map_listening(nullptr));
    routes.kernel_listens = word ? word : &kAlways;
  }
  if (!gate_is_kernels) return store_gate(1), true;
  // The page is swapped in one step, so that the kernel's listeners miss nothing.
  const size_t page = getpagesize();
  void* const open = mmap(nullptr, page, kWritable, kPrivate, -1, 0);
  if (open == MAP_FAILED) return false;
  *static_cast<uint32_t*>(open) = 1;
  gate_is_kernels =
      mremap(open, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, perf_marker_gate) == MAP_FAILED;
  return !gate_is_kernels;
}

bool add_area(Area area) {
  if (!prepare_user_route(area)) return false;
  madvise(area.header, Area::bytes_for(area.chunks), MADV_DONTDUMP);
  routes.areas[routes.area_count] = area;
  ++routes.area_count;
  return true;
}

// Descriptors and pids are reused, so either may be something else's by now.
bool is_area(const struct stat& file, uint64_t inode) {
  const auto size = static_cast<uint64_t>(file.st_size);
  return S_ISREG(file.st_mode) && !file.st_nlink && file.st_ino == inode &&
         size >= Area::bytes_for(1) && size <= Area::bytes_for(kMaxChunks);
}

bool attach_descriptor(int fd, uint64_t inode) {
  struct stat file {};
  if (fstat(fd, &file) || !is_area(file, inode)) return false;
  // A file that could shrink would turn a marker into SIGBUS.
  const int seals = fcntl(fd, F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK)) return false;
  void* const map = mmap(nullptr, file.st_size, kWritable, MAP_SHARED, fd, 0);
  if (map == MAP_FAILED) return false;
  const Area area{static_cast<AreaHeader*>(map), (file.st_size - sizeof(AreaHeader)) / kChunkBytes};
  if (area.header->magic == kMagic && add_area(area)) return true;
  munmap(map, file.st_size);
  return false;
}

// The inherited descriptor serves a program that has changed its user or namespaces, and the
// recorder's own serves one that has closed everything.
void attach(int pid, int fd, uint64_t inode) {
  if (attach_descriptor(fd, inode)) return;
  char path[48];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
  struct stat file {};
  if (stat(path, &file) || !is_area(file, inode)) return;
  const int again = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (again < 0) return;
  attach_descriptor(again, inode);
  close(again);
}

// Not strtoull(): glibc 2.38 renames it, and the tee must load under any C library.
bool take_number(const char*& text, char separator, uint64_t& number) {
  for (number = 0; *text >= '0' && *text <= '9'; ++text) number = number * 10 + (*text - '0');
  return *text == separator && ++text;
}

// The earliest priority open to programs, so that their own constructors can send markers.
[[gnu::constructor(101)]] void start_up() {
  find_routes();
}

}  // namespace

constinit Routes routes{&kNever, 0, {}, false};

void attach_inherited_areas() {
  const char* list = secure_getenv(kAreaVariable);
  uint64_t pid = 0, fd = 0, inode = 0;
  while (list && routes.area_count < kMaxInheritedAreas && take_number(list, ':', pid) &&
         take_number(list, ':', fd) && take_number(list, ',', inode)) {
    attach(static_cast<int>(pid), static_cast<int>(fd), inode);
  }
  inherited_areas = routes.area_count;
  if (inherited_areas) hold_gate_open();
}

void find_routes() {
  static std::atomic<bool> started;
  if (started.exchange(true)) return;
  const api::KeepErrno keep;
  routes.kernel_has_markers = access("/sys/bus/event_source/devices/marker/type", F_OK) == 0;
  if (routes.kernel_has_markers) routes.kernel_listens = perf_marker_gate;
  attach_inherited_areas();
  if (!inherited_areas && routes.kernel_has_markers) leave_gate_to_kernel();
}

Area open_own_area() {
  find_routes();
  if (routes.area_count == inherited_areas) {
    constexpr size_t kBytes = Area::bytes_for(kDefaultChunks);
    void* const map = mmap(nullptr, kBytes, kWritable, kPrivate | MAP_NORESERVE, -1, 0);
    if (map == MAP_FAILED) return {};
    if (madvise(map, kBytes, MADV_WIPEONFORK) ||
        !add_area({static_cast<AreaHeader*>(map), kDefaultChunks})) {
      munmap(map, kBytes);
      return {};
    }
  }
  return hold_gate_open() ? routes.areas[inherited_areas] : Area{};
}

void close_own_area() {
  if (!inherited_areas && routes.area_count) leave_gate_to_kernel();
}

}  // namespace perfrecord::marker
