// SPDX-License-Identifier: MIT
// How a thread gets a chunk and gives it back. All of it is safe in a signal handler.
#include "send/user_route.hpp"

#include <linux/rseq.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <ctime>

#include "api/keep_errno.hpp"
#include "core/send.hpp"

// Where glibc 2.35 and later have registered the thread's struct rseq.
extern "C" [[gnu::weak]] const ptrdiff_t __rseq_offset;
extern "C" [[gnu::weak]] const unsigned __rseq_size;

namespace perfrecord::marker {

[[gnu::tls_model("initial-exec")]] constinit thread_local Sender sender{};
Process* process;

namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

pthread_key_t exit_key;
std::atomic<bool> has_exit_key;
uint32_t image;
// These two outlive a fork.
std::atomic<uint32_t> last_epoch;
std::atomic<uint64_t> last_pid_namespace;

uint64_t find_pid_namespace() {
  struct stat link {};
  if (stat("/proc/self/ns/pid", &link) == 0) return last_pid_namespace = link.st_ino;
  // After chroot() it is the parent's, unless the parent is out of sight.
  return getppid() > 0 ? last_pid_namespace.load() : last_pid_namespace = 0;
}

uint32_t current_epoch() {
  uint32_t epoch = process->epoch;
  if (epoch) return epoch;
  process->pid_namespace = find_pid_namespace();
  const uint32_t next = ++last_epoch;
  return process->epoch.compare_exchange_strong(epoch, next) ? next : epoch;
}

// False in a child of vfork() or of a bare clone(), whose thread-local data may be its parent's.
bool has_own_storage(uint32_t tid) {
  clockid_t clock = 0;  // it encodes the tid that the C library has on record
  return pthread_getcpuclockid(pthread_self(), &clock) == 0 &&
         static_cast<uint32_t>(~(clock >> 3)) == tid;
}

const volatile uint32_t* find_cpu_word() {
  if (!&__rseq_size || !__rseq_size) return nullptr;
  const auto* const area =
      reinterpret_cast<const rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
  return static_cast<int32_t>(area->cpu_id) < 0 ? nullptr : &area->cpu_id_start;
}

void give_up(const Area& area, Pen& pen, uint64_t state) {
  if (!pen.chunk) return;
  area.header->states[pen.chunk - &area.chunk(0)].store(state, std::memory_order_release);
  if (state == kParked) ++area.header->returns;
  pen = {};
}

// One call in place of a fault on each page, which a recording would blame on the program.
void touch(size_t area, size_t index) {
  const uint64_t bit = 1ULL << index % 64;
  if (process->touched[area][index / 64].fetch_or(bit, kRelaxed) & bit) return;
  const auto start = reinterpret_cast<uintptr_t>(&routes.areas[area].chunk(index));
  const uintptr_t before = start % getpagesize();
  madvise(reinterpret_cast<void*>(start - before), before + kChunkBytes, MADV_POPULATE_WRITE);
}

// Takes the lowest chunk with room, so that as few as possible are ever backed by memory.
bool take_chunk(size_t which, const Sender& who, Pen& pen, size_t bytes) {
  const Area& area = routes.areas[which];
  AreaHeader& header = *area.header;
  const uint64_t returns = header.returns;
  if (pen.empty_at == returns + 1) return false;

  const uint64_t ours = who.epoch ? process->pid_namespace.load() : find_pid_namespace();
  const bool visible = !header.pid_namespace || header.pid_namespace == ours;
  if (!visible && ours) header.has_stranger = 1;
  const auto owner = std::bit_cast<uint64_t>(Owner{image, visible, who.tid, who.pid});
  for (size_t i = 0; i < area.chunks; ++i) {
    uint64_t state = header.states[i].load(kRelaxed);
    if (state > kParked || !header.states[i].compare_exchange_strong(state, owner)) continue;
    touch(which, i);
    const uint64_t used = area.chunk(i).used.load(kRelaxed);
    pen = {&area.chunk(i), Chunk::kRoom - used, 0};
    if (used % 8 == 0 && used <= Chunk::kRoom - bytes) return true;
    give_up(area, pen, kFull);
  }
  pen.empty_at = returns + 1;
  return false;
}

void append(const Sender& who, Pen& pen, Clock clock, const Outgoing& marker,
            bool is_name = false) {
  Entry& entry = begin_entry(who, pen, clock, who.cpu ? *who.cpu : sched_getcpu(), marker);
  entry.is_name = is_name;
  if (marker.size) memcpy(&entry + 1, marker.data, marker.size);
  prefetch_ahead(reinterpret_cast<const char*>(&entry));
  if (clock == Clock::kCounter) {
    entry.time = read_counter(marker.ordered);
  } else {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    entry.time = now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
  }
  publish(pen);
}

void put(size_t which, Sender& who, const Outgoing& marker) {
  const Area& area = routes.areas[which];
  const Clock clock = area.header->clock.load(kRelaxed);
  if (clock == Clock::kOff) return;
  Pen& pen = who.pens[which];
  if (entry_bytes(marker.size) > pen.room) {
    char name[16] = {};
    const bool first = !pen.chunk;
    give_up(area, pen, kFull);
    if (!take_chunk(which, who, pen, entry_bytes(sizeof name) + entry_bytes(marker.size))) {
      area.header->lost.fetch_add(1, kRelaxed);
      return;
    }
    if (first && who.epoch) {
      if (has_exit_key) pthread_setspecific(exit_key, &who);
      prctl(PR_GET_NAME, name, 0, 0, 0);
      append(who, pen, clock, {0, name, sizeof name, nullptr}, true);
    }
  }
  append(who, pen, clock, marker);
}

void park_all(Sender& who) {
  for (size_t i = 0; i < routes.area_count; ++i) give_up(routes.areas[i], who.pens[i], kParked);
}

void at_thread_exit(void* /*value*/) {
  set_busy(true);
  if (sender.epoch == process->epoch) park_all(sender);
  set_busy(false);
}

// After dlclose() the key's destructor would be gone.
[[gnu::destructor(101)]] void unload() {
  if (!has_exit_key.exchange(false)) return;
  pthread_key_delete(exit_key);
  at_thread_exit(nullptr);
}

// True if the thread's own pens can take the marker, as they are or after a system call or two.
bool may_use_own_pens(size_t areas, size_t bytes) {
  const bool known = sender.epoch && sender.epoch == process->epoch;
  bool ready = known;
  for (size_t i = 0; i < areas; ++i) {
    const Pen& pen = sender.pens[i];
    const AreaHeader& header = *routes.areas[i].header;
    ready &= bytes <= pen.room || header.clock == Clock::kOff || pen.empty_at == header.returns + 1;
  }
  if (ready) return true;
  const uint32_t tid = gettid();
  if (!has_own_storage(tid)) return false;
  if (!known)
    sender = {static_cast<uint32_t>(getpid()), tid, current_epoch(), true, find_cpu_word(), {}};
  return true;
}

// The threads that exec() ended left their chunks under a pid that lives on.
void park_after_exec(const Area& area) {
  if (area.header->pid_namespace != find_pid_namespace()) return;
  const uint64_t pid = getpid();
  for (size_t i = 0; i < area.chunks; ++i) {
    uint64_t state = area.header->states[i].load(kRelaxed);
    const auto owner = std::bit_cast<Owner>(state);
    if (owner.visible && owner.pid == pid && owner.image != image &&
        area.header->states[i].compare_exchange_strong(state, kParked)) {
      ++area.header->returns;
    }
  }
}

[[gnu::noinline]] int send_slowly(const Outgoing& marker) {
  const auto& [type, data, size, site, ordered] = marker;
  if (size && reinterpret_cast<uintptr_t>(data) < kLowestAddress) return -EFAULT;
  // Where the kernel refuses for a reason of its own, the recorders still get the marker.
  if (kernel_listens() && send_to_kernel(type, data, size, core::kToAll) == -EFAULT) return -EFAULT;

  const api::KeepErrno keep;
  const size_t areas = routes.area_count;
  if (!sender.busy) {
    set_busy(true);
    const bool own = may_use_own_pens(areas, entry_bytes(size));
    for (size_t i = 0; own && i < areas; ++i) put(i, sender, marker);
    set_busy(false);
    if (own) return 0;
  }
  // A chunk is borrowed for this one marker, so handlers may nest to any depth.
  Sender borrower{
      static_cast<uint32_t>(getpid()), static_cast<uint32_t>(gettid()), 0, true, nullptr, {}};
  for (size_t i = 0; i < areas; ++i) put(i, borrower, marker);
  park_all(borrower);
  return 0;
}

}  // namespace

bool prepare_user_route(Area area) {
  if (!process) {
    void* const map =
        mmap(nullptr, sizeof(Process), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (map == MAP_FAILED || madvise(map, sizeof(Process), MADV_WIPEONFORK)) return false;
    process = static_cast<Process*>(map);
    has_exit_key = pthread_key_create(&exit_key, at_thread_exit) == 0;
    // The two halves guard the stack and pointers, so neither is shown.
    uint64_t random[2];
    memcpy(random, reinterpret_cast<const void*>(getauxval(AT_RANDOM)), sizeof random);
    image = (random[0] ^ random[1]) >> 45;
  }
  park_after_exec(area);
  return true;
}

int send_to_kernel(uint64_t type, const void* data, size_t size, unsigned long target) {
  if (size > PERF_MARKER_PAYLOAD_MAX) return -EMSGSIZE;
  const api::KeepErrno keep;
  return core::send_prctl(type, {static_cast<const char*>(data), size}, target);
}

int send_generally(uint64_t type, const void* data, size_t size, const void* site) {
  if (size > PERF_MARKER_PAYLOAD_MAX) return -EMSGSIZE;
  const Outgoing marker{type, data, size, site, follows_other_threads(type)};
  if (is_plain(routes.area_count, data)) {
    const Clock clock = routes.areas[0].header->clock.load(kRelaxed);
    if (clock == Clock::kOff) return 0;
    set_busy(true);
    const bool fits = first_pen_takes(size);
    if (fits) append(sender, sender.pens[0], clock, marker);
    set_busy(false);
    if (fits) return 0;
  }
  return send_slowly(marker);
}

}  // namespace perfrecord::marker
