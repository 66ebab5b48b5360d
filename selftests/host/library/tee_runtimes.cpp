// SPDX-License-Identifier: GPL-2.0
// perf marker tee, on programs with runtimes of their own.
#include "guest/library/recorded.hpp"
#include "guest/marker_tool/tool.hpp"

namespace {

using namespace support;

void require_program(const std::string& name) {
  harness::require(harness::shell("command -v " + name).status == 0, "needs " + name);
}

// Through a shell, so that the tool cannot tell from the command what kind of program will run.
Outcome build_and_tee(const std::string& compiler, const std::string& assignments = "") {
  write_file("main.c", R"(
    #include <stdio.h>
    #include <unistd.h>
    int main(void) {
      dprintf(1, "one\n");
      return write(1, "two\n", 4);
    })");
  library::output_of(compiler + " main.c -o main");
  Outcome outcome = hear("perf-marker tee -- sh -c '" + assignments + " ./main'");
  CHECK_EQ(outcome.err, "");
  CHECK_EQ(outcome.out, "one\ntwo\n");
  CHECK_EQ(outcome.status, 4);
  return outcome;
}

TEST_ON_BOTH_ROUTES(a_program_with_asan_runs) {
  CHECK_EQ(build_and_tee("gcc -fsanitize=address", "ASAN_OPTIONS=detect_leaks=0").texts(),
           (Texts{"one", "two"}));
}

TEST_ON_BOTH_ROUTES(a_musl_program_runs) {
  require_program("musl-gcc");
  CHECK_EQ(
      build_and_tee("musl-gcc").texts(),
      (Texts{"perf marker tee: cannot copy stdio's output with this C library", "one", "two"}));
  CHECK_CONTAINS(harness::shell("perf-marker tee -- ./main").err, "./main uses musl");
}

TEST_ON_BOTH_ROUTES(pythons_lines_keep_their_order) {
  require_program("/usr/bin/python3");
  CHECK_EQ(hear("env -u PYTHONUNBUFFERED perf-marker tee -- /usr/bin/python3 -c "
                "'import sys; print(1); print(2, file=sys.stderr); print(3)'")
               .texts(),
           (Texts{"1", "2", "3"}));
}

}  // namespace
