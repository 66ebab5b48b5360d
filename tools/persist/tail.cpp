// SPDX-License-Identifier: GPL-2.0
// perf persist tail
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>

#include "common/tool.hpp"
#include "persist/line.hpp"
#include "persist/rings.hpp"

namespace tools::persist {
namespace {

// Writes lines to stdout, and only then frees their records.
class Output {
 public:
  Output(Rings& rings, bool consume, const Words& decoders)
      : rings_(rings), consume_(consume), formatter_(decoders) {}

  void add(const Merger::Item& item) {
    const std::string line = formatter_.line(rings_[item.source], item.record(), item.time);
    // A pipe takes this much whole or not at all, so a kill leaves no half line in one.
    if (text_.size() + line.size() > PIPE_BUF) flush();
    text_ += line;
    if (consume_) tails_[item.source] = item.cookie;
  }

  void flush() {
    core::write_all(STDOUT_FILENO, text_, "the output");
    text_.clear();
    for (const auto& [source, tail] : tails_) rings_[source].consume(tail);
    tails_.clear();
  }

 private:
  Rings& rings_;
  bool consume_;
  LineFormatter formatter_;
  std::string text_;
  std::map<size_t, uint64_t> tails_;
};

}  // namespace

int tail(const Catalog& catalog, const std::string& name, bool follow, bool consume,
         const Words& decoders) {
  Info info = catalog.describe(name);
  if (consume && std::ranges::any_of(info.rings, &RingInfo::overwrite)) {
    throw core::Error(EINVAL, "cannot consume '" + name +
                                  "': an overwrite ring frees its own space; leave out --consume");
  }
  if (follow) catch_interrupts();
  Rings rings(catalog, std::move(info), consume ? Role::kConsumer : Role::kObserver);
  Output output(rings, consume, decoders);
  const Merger::Visit print = [&](const Merger::Item& item) { output.add(item); };

  bool exists = true;
  while (follow && exists && !interrupted()) {
    rings.pass(print);
    output.flush();
    exists = rings.wait();
  }
  rings.catch_up(print);
  output.flush();
  rings.refresh();
  rings.report_losses();
  if (!exists) warn("'" + name + "' was removed");
  return rings.damaged() ? kFailure : 0;
}

}  // namespace tools::persist
