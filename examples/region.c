// SPDX-License-Identifier: MIT
// Profiles one phase of a program. Afterwards `perf report` shows solve() and not prepare().
#include <perf_marker.h>
#include <perf_record.h>
#include <stdio.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void prepare(void) {
  for (unsigned long i = 0; i < 20000000; i++) sink = sink + i;
}

__attribute__((noinline)) static void solve(void) {
  for (unsigned long i = 0; i < 20000000; i++) sink = sink * 3 + i;
}

int main(void) {
  struct perf_record* h = perf_record_init();
  if (!h) {
    fprintf(stderr, "%s\n", perf_record_error());
    return 1;
  }
  fputs(perf_record_notes(h), stderr);

  prepare();
  perf_record_start(h);
  PERF_MARK("solving");
  solve();
  perf_record_stop(h);
  return 0;  // the file is finished at exit
}
