// SPDX-License-Identifier: MIT
// Records a region with call graphs. Its span begins on one thread and ends on another.
#include <perf_marker.h>
#include <perf_record.h>

#include <algorithm>
#include <iostream>
#include <random>
#include <thread>
#include <vector>

int main() try {
  perf_record_options options{};
  options.output = "pipeline.data";
  options.call_graph = "fp";
  perfrecord::Recorder recorder(options);

  std::vector<unsigned> keys(500'000);
  std::generate(keys.begin(), keys.end(), std::minstd_rand());
  {
    const perfrecord::Region region(recorder);
    perfrecord::Span job(PERF_SPAN_BEGIN("job"));
    PERF_SPAN_LEAVE(job.id());
    const std::jthread worker([&keys, job = std::move(job)]() mutable {
      PERF_SPAN_ENTER(job.id());
      std::sort(keys.begin(), keys.end());
      PERF_MARK_UINT("keys sorted", keys.size());
      job.end();
    });
  }
  recorder.finish();
  std::cout << recorder.stats().samples << " samples, " << recorder.stats().lost << " lost\n";
} catch (const std::system_error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
