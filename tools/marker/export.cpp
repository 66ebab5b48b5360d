// SPDX-License-Identifier: GPL-2.0
// export: a timeline in the Trace Event format.
#include <fcntl.h>
#include <unistd.h>

#include <cinttypes>

#include "common/describe.hpp"
#include "common/json.hpp"
#include "common/output_file.hpp"
#include "common/recording.hpp"
#include "marker/analysis.hpp"

namespace marker_tool {
namespace {

// Microseconds, to the nanosecond.
std::string microseconds(uint64_t nanoseconds) {
  std::string fraction = std::to_string(1000 + nanoseconds % 1000);
  fraction[0] = '.';
  return std::to_string(nanoseconds / 1000) + fraction;
}

class TraceFile {
 public:
  explicit TraceFile(const std::string& path) : name_(path == "-" ? "the output" : path) {
    if (path != "-") file_ = output_.emplace(path, OutputFile::kText).take_fd();
  }

  // `more` is further members, each with a comma before it.
  void add(char phase, std::string_view name, Task task, uint64_t time, std::string_view more) {
    buffer_.append(std::exchange(empty_, false) ? "\n" : ",\n").append(R"({"ph":")") += phase;
    buffer_.append(R"(","name":)").append(json_string(name));
    buffer_.append(R"(,"pid":)").append(std::to_string(task.pid));
    buffer_.append(R"(,"tid":)").append(std::to_string(task.tid));
    buffer_.append(R"(,"ts":)").append(microseconds(time)).append(more) += '}';
    if (buffer_.size() > 1 << 16) flush();
  }

  void finish() {
    buffer_ += "\n]}\n";
    flush();
    if (file_ && close(file_.release())) core::throw_errno("cannot write " + name_);
    if (output_) output_->commit();
  }

 private:
  void flush() {
    core::write_all(file_ ? file_.get() : STDOUT_FILENO, buffer_, name_);
    buffer_.clear();
  }

  std::string name_;
  std::optional<OutputFile> output_;
  core::Fd file_;
  std::string buffer_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  bool empty_ = true;
};

class Timeline : SpanMatcher::Observer {
 public:
  Timeline(TraceFile& out, const Describer& describer) : out_(out), describer_(describer) {}

  void visit(const Entry& entry) {
    if (entry.marker) {
      use_thread(task_of(entry.sample));
      if (!matcher_.observe(entry.sample, *entry.marker)) add_point(entry.sample, *entry.marker);
      return;
    }
    if (entry.type == PERF_RECORD_EXIT) {
      name_thread(load<TaskChange>(entry.record.body()).tid);
    } else if (const uint64_t lost = core::lost_count(entry.record)) {
      out_.add('i', std::to_string(lost) + " records lost", task_of(entry.sample),
               entry.sample.time, R"(,"cat":"lost","s":"g")");
    }
    names_.observe(entry.record);
  }

  Words finish() {
    matcher_.finish();
    while (!unnamed_.empty()) name_thread(unnamed_.begin()->first);
    return matcher_.warnings();
  }

 private:
  void use_thread(Task task) {
    if (unnamed_.try_emplace(task.tid, task).second && !names_.of(task.pid).empty()) {
      unnamed_.try_emplace(task.pid, Task{task.pid, task.pid});
    }
  }

  // A thread goes by the last name that it had.
  void name_thread(uint32_t tid) {
    const auto node = unnamed_.extract(tid);
    if (!node || names_.of(tid).empty()) return;
    const std::string name = R"(,"args":{"name":)" + json_string(names_.of(tid)) + "}";
    out_.add('M', "thread_name", node.mapped(), 0, name);
    if (node.mapped().pid == tid) out_.add('M', "process_name", node.mapped(), 0, name);
  }

  void add_point(const core::Sample& sample, const core::Marker& marker) {
    const Description shown = describer_.describe(marker);
    const Task task = task_of(sample);
    if (shown.kind == Description::kString) {
      return out_.add('i', shown.text, task, sample.time, R"(,"cat":"string","s":"t")");
    }
    Json fields;
    shown.write_fields(fields);
    const std::string args = R"(,"args":)" + fields.take();
    if (shown.kind != Description::kValue) {
      out_.add('i', core::strf("type %#" PRIx64, marker.type), task, sample.time,
               R"(,"cat":"data","s":"t")" + args);
    } else if (!shown.fields.front().number.empty()) {
      out_.add('C', shown.text, task, sample.time, R"(,"cat":"value")" + args);
    } else {
      out_.add('i', shown.text, task, sample.time, R"(,"cat":"value","s":"t")" + args);
    }
  }

  void begun(const Span& span) override { nesting_.emplace(span.task.tid, span.ordinal); }

  // Viewers need a thread's slices to nest. A span that outlives the one it began in, or that ends
  // on another thread, gets a track of its own instead.
  void ended(const Span& span, const core::Sample& end) override {
    const uint32_t tid = span.task.tid;
    if (nesting_.erase({tid, span.ordinal}) && end.tid == tid) {
      nesting_.erase(nesting_.lower_bound({tid, span.ordinal}),
                     nesting_.upper_bound({tid, UINT64_MAX}));
      out_.add('X', span.name, span.task, span.begin,
               R"(,"cat":"span","dur":)" + microseconds(end.time - span.begin));
      return;
    }
    const std::string id =
        core::strf(R"(,"cat":"span","id2":{"local":"0x%)" PRIx64 R"("})", span.ordinal);
    out_.add('b', span.name, span.task, span.begin, id);
    out_.add('e', span.name, task_of(end), end.time, id);
  }

  void abandoned(const Span& span) override {
    nesting_.erase({span.task.tid, span.ordinal});
    out_.add('i', span.name + " (no end)", span.task, span.begin, kUnmatched);
  }

  void stray_end(const core::Sample& end) override {
    out_.add('i', "(end without a beginning)", task_of(end), end.time, kUnmatched);
  }

  static constexpr std::string_view kUnmatched = R"(,"cat":"unmatched","s":"t")";

  TraceFile& out_;
  const Describer& describer_;
  SpanMatcher matcher_{*this};
  ThreadNames names_;
  std::map<uint32_t, Task> unnamed_;                 // by tid
  std::set<std::pair<uint32_t, uint64_t>> nesting_;  // tid and ordinal of spans that still nest
};

}  // namespace

int export_trace(const ExportOptions& options) {
  refuse_same_file(options.input, options.output);
  const Describer describer(options.decoders);
  Reader reader(options.input);
  TraceFile out(options.output);
  Timeline timeline(out, describer);
  const Pass pass = read_recording(reader, [&](const Entry& entry) { timeline.visit(entry); });
  const Words warnings = timeline.finish();
  out.finish();
  print_warnings(pass.warnings);
  print_warnings(warnings);
  return 0;
}

}  // namespace marker_tool
