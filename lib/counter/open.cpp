// SPDX-License-Identifier: MIT
// The other half of perf_counter.h: a handle's life.
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "api/guard.hpp"
#include "counter/cpu.hpp"
#include "counter/handle.hpp"

namespace perfrecord::counter {
namespace {

using core::Error;
using core::page_size;

constinit api::Message last_error;

static_assert(offsetof(perf_counter, pages) == sizeof(uintptr_t));

std::shared_ptr<perf_counter> new_handle() {
  void* const map =
      mmap(nullptr, 2 * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (map == MAP_FAILED) throw std::bad_alloc();
  char* const address = static_cast<char*>(map) + page_size() - offsetof(perf_counter, pages);
  std::shared_ptr<perf_counter> handle(new (address) perf_counter, [map](perf_counter* counter) {
    // In a forked child, those addresses may be something else's by now.
    for (Page* page : counter->pages) {
      if (page && counter->owner != kForked) {
        munmap(const_cast<perf_event_mmap_page*>(page), page_size());
      }
    }
    counter->~perf_counter();
    munmap(map, 2 * page_size());
  });
  handle->owner = this_thread();
  if (madvise(map, page_size(), MADV_WIPEONFORK)) handle->obstacle = PERF_COUNTER_NO_CONTROL_PAGE;
  return handle;
}

// A new thread may get a dead one's thread pointer while the kernel still shows the dead one's
// counters as scheduled, so a thread gives up its handles as it exits.
void disown_at_thread_exit(const std::shared_ptr<perf_counter>& handle) {
  using Handles = std::vector<std::weak_ptr<perf_counter>>;
  static const pthread_key_t key = [] {
    pthread_key_t made;
    const int error = pthread_key_create(&made, [](void* list) {
      const std::unique_ptr<Handles> handles(static_cast<Handles*>(list));
      for (const auto& weak : *handles) {
        const auto counter = weak.lock();
        if (counter && counter->owner != kForked) counter->owner = kOwnerExited;
      }
    });
    if (error) core::throw_errno("cannot create a thread-specific key", error);
    return made;
  }();
  auto* handles = static_cast<Handles*>(pthread_getspecific(key));
  if (!handles) {
    auto made = std::make_unique<Handles>();
    if (pthread_setspecific(key, made.get())) throw std::bad_alloc();
    handles = made.release();
  }
  std::erase_if(*handles, [](const auto& weak) { return weak.expired(); });
  handles->push_back(handle);
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus = core::possible_cpus();
  std::vector<cpu_set_t> sets(cpus.back() / CPU_SETSIZE + 1);
  const size_t bytes = sets.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, sets.data()) == 0) {
    std::erase_if(cpus, [&](int cpu) { return !CPU_ISSET_S(cpu, bytes, sets.data()); });
  }
  return cpus;
}

// Returns PERF_COUNTER_DIRECT, or what stands in the way.
int map_pages(perf_counter& counter) {
  for (size_t i = 0; i < counter.size; ++i) {
    void* const map =
        mmap(nullptr, page_size(), PROT_READ, MAP_SHARED, counter.groups[0].events()[i].fd(), 0);
    if (map == MAP_FAILED) return PERF_COUNTER_NO_CONTROL_PAGE;
    counter.pages[i] = static_cast<Page*>(map);
    // x86 decides this when the event is opened.
    if (!counter.pages[i]->cap_user_rdpmc) {
      return access_is_off() ? PERF_COUNTER_ACCESS_OFF : PERF_COUNTER_UNSUPPORTED;
    }
  }
  return PERF_COUNTER_DIRECT;
}

int set_enabled(perf_counter& counter, bool enabled) {
  counter.why_unscheduled = PERF_COUNTER_DIRECT;
  for (const Group& group : counter.groups) {
    if (const int error = group.set_enabled(enabled)) return error;
  }
  return 0;
}

perf_counter* open_events(Events wanted, unsigned flags) {
  if (flags & ~(PERF_COUNTER_OPEN_DISABLED | PERF_COUNTER_OPEN_NO_DIRECT)) {
    throw Error(EINVAL, core::strf("unknown flags %#x; use PERF_COUNTER_OPEN_*", flags));
  }
  const auto pmus = events::core_pmus();
  // An inherited event's count includes other threads', which no register holds.
  const bool in_registers = std::all_of(wanted.begin(), wanted.end(), [&](auto& event) {
    return events::is_hardware(event.attr, pmus) && !event.attr.inherit;
  });
  const auto handle = new_handle();
  handle->size = wanted.size();
  if (!in_registers) handle->obstacle = PERF_COUNTER_UNSUPPORTED;
  if (flags & PERF_COUNTER_OPEN_NO_DIRECT) handle->obstacle = PERF_COUNTER_REQUESTED;

  const std::vector<int> cpus = pmus.size() > 1 ? allowed_cpus() : std::vector<int>();
  auto plan = plan_groups(wanted, pmus, cpus);
  if (!handle->obstacle && spans_kinds(pmus, cpus)) handle->obstacle = PERF_COUNTER_HYBRID;
  if (!handle->obstacle) {
    for (events::Named& event : plan[0]) event.attr.config1 |= Cpu::kAskForAccess;
  }
  for (const Events& group : plan) handle->groups.emplace_back(group);
  // Map before enabling: mapping a running event leaves an offset that is not sign-extended.
  if (!handle->obstacle) handle->obstacle = map_pages(*handle);
  if (!(flags & PERF_COUNTER_OPEN_DISABLED)) {
    if (const int error = set_enabled(*handle, true)) {
      core::throw_errno("cannot enable a counter", -error);
    }
  }
  disown_at_thread_exit(handle);
  handle->self = handle;
  return handle.get();
}

// The caller's attrs may be older or newer than ours, so their own size is the array's stride.
Events copy_attrs(const perf_event_attr* attrs, size_t count) {
  if (!attrs || !count || count > PERF_COUNTER_MAX) {
    throw Error(count > PERF_COUNTER_MAX ? E2BIG : EINVAL,
                core::strf("give 1 to %d attrs", PERF_COUNTER_MAX));
  }
  const size_t stride = attrs->size;
  if (stride < PERF_ATTR_SIZE_VER0 || stride > page_size()) {
    throw Error(EINVAL, "bad attr.size; set it to sizeof(struct perf_event_attr)");
  }
  Events wanted(count);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view given(reinterpret_cast<const char*>(attrs) + i * stride, stride);
    if (given.find_first_not_of('\0', sizeof *attrs) != std::string_view::npos) {
      throw Error(E2BIG, "an attr uses fields that are newer than this library; rebuild it");
    }
    wanted[i].name = core::strf("attrs[%zu]", i);
    memcpy(&wanted[i].attr, given.data(), std::min(stride, sizeof *attrs));
    wanted[i].attr.size = sizeof *attrs;
  }
  return wanted;
}

}  // namespace
}  // namespace perfrecord::counter

using namespace perfrecord;
using namespace perfrecord::counter;

perf_counter* perf_counter_open(const char* events, unsigned flags) {
  perf_counter* counter = nullptr;
  api::guard(last_error, [&] {
    counter = open_events(events::parse(events ? events : "", PERF_COUNTER_MAX), flags);
  });
  return counter;
}

perf_counter* perf_counter_open_attr(const perf_event_attr* attrs, size_t count, unsigned flags) {
  perf_counter* counter = nullptr;
  api::guard(last_error, [&] { counter = open_events(copy_attrs(attrs, count), flags); });
  return counter;
}

void perf_counter_close(perf_counter* counter) {
  if (!counter) return;
  // Moved out first, since dropping it unmaps the handle that holds it.
  const auto last = std::move(counter->self);
}

const char* perf_counter_error() {
  return last_error.text();
}

size_t perf_counter_size(const perf_counter* counter) {
  return counter->size;
}

int perf_counter_enable(perf_counter* counter) {
  return set_enabled(*counter, true);
}

int perf_counter_disable(perf_counter* counter) {
  return set_enabled(*counter, false);
}
