// SPDX-License-Identifier: GPL-2.0
#include "common/spans.hpp"

#include <algorithm>

#include "send/encoding.hpp"

namespace tools {

namespace marker = perfrecord::marker;

bool SpanMatcher::observe(const core::Sample& sample, const core::Marker& marker) {
  if (between_) {
    return marker.type == PERF_MARKER_TYPE_STRING && observe_line(sample, text_of(marker));
  }
  const auto decoded = marker::decode(marker.type, marker.data);
  if (!decoded || marker.type > PERF_MARKER_TYPE_SPAN_END) return false;
  if (const auto* start = std::get_if<marker::SpanBegin>(&*decoded)) {
    begin(sample, start->id, start->name);
    return true;
  }
  const auto found = ordinals_.find({sample.pid, std::get<marker::SpanEnd>(*decoded).id});
  if (found != ordinals_.end()) {
    close(found->second, &sample);
  } else {
    ++without_begin_;
    observer_.stray_end(sample);
  }
  return true;
}

// Such a span's id is its thread's. A line ends its own thread's span, or else the oldest.
bool SpanMatcher::observe_line(const core::Sample& sample, std::string_view line) {
  const Key own{sample.pid, sample.tid};
  const bool ends = !open_.empty() && line.find(between_->to) != std::string_view::npos;
  const bool begins = line.find(between_->from) != std::string_view::npos;
  if (ends && ordinals_.contains(own)) {
    close(ordinals_[own], &sample);
  } else if (ends && !begins) {
    close(open_.begin()->first, &sample);
  }
  if (begins && !ordinals_.contains(own)) {
    begin(sample, sample.tid, between_->from + " .. " + between_->to);
  }
  return ends || begins;
}

void SpanMatcher::begin(const core::Sample& sample, uint64_t id, std::string_view name) {
  const Key key{sample.pid, id};
  if (const auto same = ordinals_.find(key); same != ordinals_.end()) close(same->second, nullptr);
  while (open_.size() >= kMaxOpen || name_bytes_ > kMaxNameBytes) {
    overflowed_ = true;
    close(open_.begin()->first, nullptr);
  }
  const uint64_t ordinal = begun_++;
  ordinals_[key] = ordinal;
  name_bytes_ += name.size();
  Span span{ordinal, id, task_of(sample), sample.time, std::string(name)};
  observer_.begun(open_.emplace_hint(open_.end(), ordinal, std::move(span))->second);
}

void SpanMatcher::close(uint64_t ordinal, const core::Sample* end) {
  const auto node = open_.extract(ordinal);
  const Span& span = node.mapped();
  ordinals_.erase({span.task.pid, span.id});
  name_bytes_ -= span.name.size();
  if (end && end->time >= span.begin) return observer_.ended(span, *end);
  ++without_end_;
  observer_.abandoned(span);
}

void SpanMatcher::finish() {
  while (!open_.empty()) close(open_.begin()->first, nullptr);
}

Words SpanMatcher::warnings() const {
  Words all;
  if (without_end_ || without_begin_) {
    all.push_back("unmatched spans: " + std::to_string(without_end_) + " without an end, " +
                  std::to_string(without_begin_) + " without a beginning");
  }
  if (overflowed_) {
    all.push_back(
        core::strf("over %zu spans, or %zu MiB of names, were open at once; the oldest count as "
                   "unmatched",
                   kMaxOpen, kMaxNameBytes >> 20));
  }
  if (between_ && !begun_) all.push_back("no string marker contains '" + between_->from + "'");
  return all;
}

uint32_t Coverage::owner_of(Task task) const {
  return scope_ == SpanScope::kThread ? task.tid : scope_ == SpanScope::kProcess ? task.pid : 0;
}

void Coverage::open(const Place& place) {
  open_.insert(place);
  next_ordinal_ = place.ordinal + 1;
}

bool Coverage::close(const Place& place) {
  const auto found = open_.find(place);
  if (found == open_.end()) return false;
  const bool oldest = found == open_.begin() || std::prev(found)->owner != place.owner ||
                      std::prev(found)->name != place.name;
  open_.erase(found);
  return oldest;
}

void Coverage::observe(core::Record record) {
  const uint32_t type = record.header().type;
  if (type != PERF_RECORD_FORK && type != PERF_RECORD_EXIT) return;
  const auto change = load<TaskChange>(record.body());
  const uint32_t child = owner_of(change.task()), parent = owner_of(change.parent());
  if (type == PERF_RECORD_EXIT) {
    if (child == change.tid) heritage_.erase(child);
    return;
  }
  if (child == parent) return;

  std::vector<Heritage> inherited{{parent, next_ordinal_}};
  if (const auto older = heritage_.find(parent); older != heritage_.end()) {
    inherited.insert(inherited.end(), older->second.begin(), older->second.end());
  }
  covering_.clear();
  std::erase_if(inherited, [&](const Heritage& from) { return !add_covering(from); });
  heritage_.erase(child);
  if (!inherited.empty()) heritage_[child] = std::move(inherited);
}

bool Coverage::add_covering(const Heritage& from) {
  const auto nearer = static_cast<ptrdiff_t>(covering_.size());
  bool any = false;
  for (auto lane = open_.lower_bound({from.owner, 0, 0});
       lane != open_.end() && lane->owner == from.owner;
       lane = open_.upper_bound({from.owner, lane->name, UINT64_MAX})) {
    if (lane->ordinal >= from.ordinal) continue;
    any = true;
    if (std::none_of(covering_.begin(), covering_.begin() + nearer,
                     [&](const Place& place) { return place.name == lane->name; })) {
      covering_.push_back(*std::prev(open_.lower_bound({from.owner, lane->name, from.ordinal})));
    }
  }
  return any;
}

const std::vector<Coverage::Place>& Coverage::covering(Task task) {
  covering_.clear();
  const uint32_t owner = owner_of(task);
  add_covering({owner, UINT64_MAX});
  if (const auto inherited = heritage_.find(owner); inherited != heritage_.end()) {
    for (const Heritage& from : inherited->second) add_covering(from);
  }
  return covering_;
}

}  // namespace tools
