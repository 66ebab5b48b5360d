// SPDX-License-Identifier: GPL-2.0
// The limit, and the accounts that pinned pages move between.
#include "guest/persistent/fixture.hpp"

using namespace persistent;

namespace {

constexpr size_t kPages = 16;

// The sum of the numbers that follow `label` in a file.
long sum_in(const std::string& path, const std::string& label) {
  const std::string text = read_file(path);
  CHECK_CONTAINS(text, label);
  long sum = 0;
  for (size_t at = 0; (at = text.find(label, at)) != std::string::npos;) {
    sum += atol(text.c_str() + (at += label.size()));
  }
  return sum;
}

long pinned_kb() {
  return sum_in("/proc/self/status", "VmPin:");
}

Listener ring_on(int cpu) {
  return Listener(marker_attr(), Scope::of_cpu(cpu), kPages);
}

// A ring is charged to its user's allowance, and what exceeds that to its process. With a small
// allowance, how much of a new ring lands on the process shows the state of both accounts.
struct Accounts {
  Accounts() {
    tracefs();
    set_sysctl("kernel.perf_event_mlock_kb", static_cast<long>(page_size() / 1024));
    harness::require(online_cpus().size() < kPages, "this test needs fewer than 16 CPUs");
    at_first = state();
    CHECK_LT(at_first[0], at_first[1]);
  }
  static std::vector<long> state() {
    const long alone = pinned_kb();
    const Listener probe = ring_on(nth_cpu(0));
    return {alone, pinned_kb()};
  }
  void check_unchanged() const { CHECK_EQ(state(), at_first); }

  std::vector<long> at_first;
};

// Free pages include those in each CPU's own lists.
long free_kb() {
  return sum_in("/proc/meminfo", "MemFree:") +
         sum_in("/proc/zoneinfo", " count:") * static_cast<long>(page_size() / 1024);
}

long slab_kb() {
  return sum_in("/proc/meminfo", "\nSlab:");
}

}  // namespace

TEST(the_limit_is_64_mib_by_default) {
  const Name name;
  CHECK_EQ(read_file("/proc/sys/kernel/perf_event_persistent_kb"), "65536\n");
  CHECK_EQ(command(name.str() + strf("=marker,pages=%zu", (64 << 20) / page_size())), -ENOMEM);
  CHECK(!name.exists());
}

TEST(every_possible_cpu_is_charged_until_the_last_mapping_goes) {
  const Name name = define("marker+" + kTracepoint + ",pages=8");
  check_charge();
  {
    const Ring mapping(open_file(name.cpu_path(nth_cpu(0)), kObserver).get(), 8, false);
    check_charge();
    name.remove();
    check_charge(8 + 1);
  }
  check_charge();
}

TEST(adoption_past_the_limit_changes_nothing) {
  const Accounts accounts;
  const Name name;
  {
    Listener listener = ring_on(pin_to());
    const long pinned = pinned_kb();
    set_sysctl("kernel.perf_event_persistent_kb", static_cast<long>(kPages * page_size() / 1024));
    CHECK_EQ(name.adopt(listener), -ENOMEM);
    CHECK(!name.exists());
    CHECK_EQ(pinned_kb(), pinned);
    say("ordinary");
    CHECK_EQ(listener.texts(), Texts{"ordinary"});
  }
  accounts.check_unchanged();
}

TEST(lowering_the_limit_spares_what_exists) {
  const int cpu = pin_to();
  const Name name = define();
  set_sysctl("kernel.perf_event_persistent_kb", 0);
  CHECK_EQ(command(Name().str() + "=marker,pages=1"), -ENOMEM);
  say("still recorded");
  CHECK_EQ(Tap(name, cpu, kConsumer).take(), Texts{"still recorded"});
}

TEST(the_creator_is_refunded_exactly_once) {
  const Accounts accounts;
  for (const bool removed_first : {false, true}) {
    const Name name;
    {
      const Listener listener = ring_on(nth_cpu(0));
      const Ring second_mapping(listener.fd(), kPages);
      CHECK_LT(accounts.at_first[0], pinned_kb());
      CHECK_EQ(name.adopt(listener), 0);
      accounts.check_unchanged();
      check_charge();
      if (removed_first) name.remove();
    }
    accounts.check_unchanged();
    if (!removed_first) name.remove();
    accounts.check_unchanged();
    check_charge();
  }
}

TEST(the_refund_goes_to_the_mapper_and_not_the_caller) {
  const Accounts accounts;
  const Name name;
  {
    const Listener listener = ring_on(nth_cpu(0));
    in_child([&] {
      CHECK_EQ(name.adopt(listener), 0);
      CHECK_EQ(pinned_kb(), 0);
    });
  }
  accounts.check_unchanged();
  name.remove();
  accounts.check_unchanged();
}

TEST(readers_are_not_charged) {
  const Accounts accounts;
  const Name name = define();
  {
    const Tap consumer(name, nth_cpu(0), kConsumer), observer(name, nth_cpu(0));
    accounts.check_unchanged();
  }
  accounts.check_unchanged();
}

TEST_WITHIN(a_thousand_rounds_leave_everything_as_it_was, 600) {
  const int cpu = pin_to();
  const Accounts accounts;
  // While this exists, the rounds need not patch the kernel's text, which is slow when emulated.
  const Name keeper = define("marker+" + kTracepoint + ",pages=1");
  const Name name;
  const auto run = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      if (round % 2) {
        CHECK_EQ(name.adopt(ring_on(cpu)), 0);
      } else {
        CHECK_EQ(command(name.str() + "=marker+" + kTracepoint + ",pages=1"), 0);
      }
      std::optional<Tap> tap(std::in_place, name, cpu, round % 3 ? kConsumer : kObserver);
      say("x");
      CHECK_EQ(tap->texts(), Texts{"x"});
      if (round % 5 < 2) tap.reset();
      name.remove();
    }
  };
  const auto drop_caches = [] { write_file("/proc/sys/vm/drop_caches", "2"); };
  run(30);
  drop_caches();
  const long free_before = free_kb(), slab_before = slab_kb();
  run(1000);
  accounts.check_unchanged();
  check_charge();
  // KASAN holds freed memory back, so there a leak is for kmemleak to find.
  if (read_file("/proc/kallsyms").find(" kasan_quarantine_put") != std::string::npos) return;
  drop_caches();
  // A page lost in every other round would be 2,000 KiB, and an event over 500 KiB of slab.
  const bool returned =
      eventually([&] { return free_before - free_kb() < 1500 && slab_kb() - slab_before < 400; });
  harness::note(strf("free memory %+ld KiB, slab %+ld KiB", free_kb() - free_before,
                     slab_kb() - slab_before));
  CHECK(returned);
}
