// SPDX-License-Identifier: GPL-2.0
// LTTng-UST as a peer. It is a program of its own: the threads that liblttng-ust starts would make
// every system call on a descriptor dearer for the other rows.
#include <unistd.h>

#include <filesystem>

#include "machine.hpp"
#include "scaffolding.hpp"
#include "sink.hpp"

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng/provider.h"

namespace bench {
namespace {

std::string lttng(const std::string& arguments) {
  return run_command("lttng --no-sessiond " + arguments + " 2>&1");
}

// A stream is a series of packets, each padded with whatever its buffer held before.
size_t count_in_stream(std::string_view stream, std::string_view data) {
  constexpr std::string_view kMagic = "\xc1\x1f\xfc\xc1";
  constexpr size_t kContentBits = 6, kPacketBits = 7;  // words of LTTng's packet header
  size_t count = 0;
  while (stream.starts_with(kMagic) && stream.size() > 8 * (kPacketBits + 1)) {
    const core::Words header{stream};
    count += count_copies(stream.substr(0, header[kContentBits] / 8), data);
    stream = stream.substr(std::max<size_t>(header[kPacketBits] / 8, 1));
  }
  return count;
}

// Destroying a session flushes it to its directory.
class Session {
 public:
  explicit Session(const std::string& directory) {
    require(getenv("LTTNG_UST_ALLOW_BLOCKING"), "run this program through bench/lttng/with-daemon");
    lttng("create " + name_ + " --output=" + directory);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    try {
      lttng("destroy " + name_);
    } catch (const std::exception& error) {
      fprintf(stderr, "perf-bench: %s\n", error.what());
    }
  }

  void start(bool with_ids) {
    const std::string where = " --userspace --session=" + name_;
    // Blocking costs nothing until the buffer is full, and then it loses nothing.
    lttng("enable-channel bench --subbuf-size=1M --num-subbuf=8 --blocking-timeout=inf" + where);
    if (with_ids) lttng("add-context --channel=bench --type=vpid --type=vtid" + where);
    lttng("enable-event 'perf_bench:*' --channel=bench" + where);
    lttng("start " + name_);
  }

 private:
  std::string name_ = core::strf("perf-bench-%d", getpid());
};

class Tracepoint : public Work {
 public:
  Tracepoint(size_t size, bool with_ids) : data_(payload(size)) {
    session_.emplace(directory_.path());
    session_->start(with_ids);
    batch = batch_for(size);
    if (size == kPayloadSize) {
      repeat = loop([data = data_.data()] {
        lttng_ust_tracepoint(perf_bench, fixed, data);
        return 0;
      });
    } else {
      repeat = loop([data = data_] {
        lttng_ust_tracepoint(perf_bench, sized, data.data(), data.size());
        return 0;
      });
    }
  }

  void finish(size_t calls) override {
    session_.reset();
    size_t found = 0;
    for (const auto& file : std::filesystem::recursive_directory_iterator(directory_.path())) {
      if (file.is_regular_file()) found += count_in_stream(core::read_file(file.path()), data_);
    }
    expect_count("records that arrived", found, calls);
  }

 private:
  std::string_view data_;
  TemporaryDirectory directory_;
  std::optional<Session> session_;
};

MakeWork traced(size_t size, bool with_ids = false) {
  return [=] { return std::make_unique<Tracepoint>(size, with_ids); };
}

const AddRows rows([] {
  add_cost_row(Stage::kPeers, "peer/lttng", traced(kPayloadSize));
  add_cost_row(Stage::kPeers, "peer/lttng_ids", traced(kPayloadSize, true));
  add_latency_row("lttng", traced(kPayloadSize));
  for (const size_t size : kSweptSizes) {
    if (size == 0) continue;  // nothing to count in the trace
    add_cost_row(Stage::kSweeps, core::strf("sweep/payload/lttng/%zu", size), traced(size));
  }
});

}  // namespace
}  // namespace bench
