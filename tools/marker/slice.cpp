// SPDX-License-Identifier: GPL-2.0
// slice: a recording with only the samples inside some spans. It takes two passes, because only a
// span that ends counts.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/output_file.hpp"
#include "common/reader_stream.hpp"
#include "common/recording.hpp"
#include "common/tool.hpp"
#include "data/writer.hpp"
#include "marker/analysis.hpp"

namespace marker_tool {
namespace {

// A recording that can be read more than once, even if it comes from a pipe.
class Source {
 public:
  explicit Source(const std::string& path) : name_(input_name(path)) {
    ByteStream stream(open_input(path), name_);
    require_magic(stream.peek(8), name_);
    stream.make_seekable();
    fd_ = stream.release();
  }

  [[nodiscard]] Reader open() const {
    return {core::Fd(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)), name_};
  }

 private:
  std::string name_;
  core::Fd fd_;
};

// The first pass: which spans to keep.
class Choice : public SpanMatcher::Observer {
 public:
  explicit Choice(const SliceOptions& options) : options_(options) {}

  [[nodiscard]] bool has(const Span& span) const {
    return span.ordinal < chosen_.size() && chosen_[span.ordinal];
  }
  [[nodiscard]] uint64_t count() const { return count_; }

  void require_all_found() const {
    if (options_.spans.between && !count_) {
      throw core::Error(ENOENT, "no line with '" + options_.spans.between->from +
                                    "' is followed by one with '" + options_.spans.between->to +
                                    "'; `perf marker export` shows the lines");
    }
    for (const std::string& name : options_.names) {
      if (found_.contains(name)) continue;
      throw core::Error(ENOENT, "the recording has no complete span named '" + name +
                                    "'; `perf marker report` lists the names");
    }
  }

 private:
  void begun(const Span& /*span*/) override { chosen_.push_back(false); }

  void ended(const Span& span, const core::Sample& /*end*/) override {
    const Words& names = options_.names;
    if (!names.empty() && std::find(names.begin(), names.end(), span.name) == names.end()) return;
    chosen_[span.ordinal] = true;
    found_.insert(span.name);
    ++count_;
  }

  const SliceOptions& options_;
  std::vector<bool> chosen_;
  std::set<std::string> found_;
  uint64_t count_ = 0;
};

// The second pass.
class Filter : SpanMatcher::Observer {
 public:
  Filter(const SliceOptions& options, const Choice& choice)
      : options_(options),
        choice_(choice),
        matcher_(*this, options.spans.between),
        coverage_(options.spans.scope) {}

  bool keeps(const Entry& entry) {
    if (entry.type != PERF_RECORD_SAMPLE) {
      coverage_.observe(entry.record);
      return entry.type != format::kRecordAuxtraceInfo;
    }
    ends_chosen_span_ = false;
    if (entry.marker) matcher_.observe(entry.sample, *entry.marker);
    if (entry.from_listener && options_.drop_markers) return false;
    return ends_chosen_span_ || !coverage_.covering(task_of(entry.sample)).empty();
  }

 private:
  void begun(const Span& span) override {
    if (choice_.has(span)) coverage_.open(coverage_.place_of(span, 0));
  }

  void ended(const Span& span, const core::Sample& /*end*/) override {
    coverage_.close(coverage_.place_of(span, 0));
    ends_chosen_span_ = choice_.has(span);
  }

  const SliceOptions& options_;
  const Choice& choice_;
  SpanMatcher matcher_;
  Coverage coverage_;
  bool ends_chosen_span_ = false;
};

data::Writer start_copy(const Reader& reader, core::Fd file, const std::string& path) {
  // These describe how the records were stored, or ones that are left out.
  constexpr unsigned kAuxtraceIndex = 18, kDirectory = 24, kCompressed = 27;
  constexpr unsigned kStale[] = {kAuxtraceIndex, data::format::kSampleTime, kDirectory, kCompressed,
                                 data::format::kEventDesc};
  data::Features features;
  for (const unsigned id : reader.sections()) {
    if (std::find(kStale, std::end(kStale), id) == std::end(kStale)) {
      features[id] = reader.read_section(id);
    }
  }
  std::vector<data::EventInfo> events;
  for (const auto& event : reader.events())
    events.push_back({event->attr, event->name, event->ids});
  return {std::move(file), path, events, std::move(features)};
}

}  // namespace

int slice(const SliceOptions& options) {
  if (options.output == "-") throw core::Error(EINVAL, "slice cannot write a pipe; give -o FILE");
  refuse_same_file(options.input, options.output);
  const Source source(options.input);

  Choice choice(options);
  SpanMatcher matcher(choice, options.spans.between);
  Reader first = source.open();
  const Pass pass = read_recording(first, [&](const Entry& entry) {
    if (entry.marker) matcher.observe(entry.sample, *entry.marker);
  });
  matcher.finish();
  print_warnings(pass.warnings);
  print_warnings(matcher.warnings());
  choice.require_all_found();

  constexpr uint64_t kRecordsInRound = 4096;
  OutputFile file(options.output, OutputFile::kRecording);
  data::Writer writer = start_copy(first, file.take_fd(), options.output);
  Filter filter(options, choice);
  uint64_t records = 0;
  Reader second = source.open();
  read_recording(second, [&](const Entry& entry) {
    if (!filter.keeps(entry)) return;
    writer.add(entry.record.bytes);
    if (++records % kRecordsInRound == 0) writer.finish_round();
  });
  writer.finish();
  file.commit();
  warn("wrote " + options.output + ": " + std::to_string(writer.samples()) + " of " +
       std::to_string(pass.samples + pass.markers) + " samples, from " +
       std::to_string(choice.count()) + (choice.count() == 1 ? " span" : " spans"));
  return 0;
}

}  // namespace marker_tool
