// SPDX-License-Identifier: MIT
// Counts the distinct words of each file, with a span around every step. The timeline in the manual
// is of this program.
#include <perf_marker.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

namespace {

using Words = std::vector<std::string>;

Words read_words(std::istream& in) {
  PERF_SPAN("read");
  return {std::istream_iterator<std::string>(in), {}};
}

size_t count_distinct(Words words) {
  PERF_SPAN("count");
  {
    PERF_SPAN("sort");
    std::sort(words.begin(), words.end());
  }
  PERF_SPAN("unique");
  return std::unique(words.begin(), words.end()) - words.begin();
}

}  // namespace

int main(int argc, char** argv) {
  PERF_SPAN("all files");
  for (const std::string& path : Words(argv + 1, argv + argc)) {
    PERF_SPANF("%s", path.c_str());
    std::ifstream in(path);
    if (!in) {
      std::cerr << "cannot read " << path << '\n';
      return 1;
    }
    const size_t distinct = count_distinct(read_words(in));
    PERF_MARK_UINT("distinct words", distinct);
    std::cout << distinct << ' ' << path << '\n';
  }
}
