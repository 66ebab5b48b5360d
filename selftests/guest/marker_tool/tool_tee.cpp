// SPDX-License-Identifier: GPL-2.0
// perf marker tee.
#include <err.h>
#include <error.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <syslog.h>

#include <algorithm>
#include <csignal>
#include <cwchar>
#include <iostream>
#include <thread>

#include "guest/marker_tool/tool.hpp"

// What _FORTIFY_SOURCE turns the plain calls into.
extern "C" {
int __printf_chk(int flag, const char* format, ...);
int __fprintf_chk(FILE* file, int flag, const char* format, ...);
int __dprintf_chk(int fd, int flag, const char* format, ...);
void __syslog_chk(int priority, int flag, const char* format, ...);
}

namespace {

using namespace support;

void put(int fd, std::string_view text) {
  write_all(fd, text, "the log");
}

// The markers of a helper, which must behave under the tee exactly as it does alone.
Texts teed(const std::string& helper) {
  const Outcome with = hear("perf-marker tee -- " + helper_command(helper));
  const harness::Output without = harness::shell(helper_command(helper));
  CHECK_EQ(with.out, without.out);
  CHECK_EQ(with.err, without.err);
  CHECK_EQ(with.status, without.status);
  return with.texts();
}

HELPER(tee_every_call) {
  printf("printf %d\n", 1);
  fprintf(stderr, "fprintf %d\n", 2);
  __printf_chk(1, "printf_chk %d\n", 3);
  __fprintf_chk(stdout, 1, "fprintf_chk %d\n", 4);
  puts("puts");
  fputs("fputs, ", stdout);
  fwrite("fwrite, ", 1, 8, stdout);
  putc_unlocked('c', stdout);
  putchar('\n');
  std::cout << "cout " << 5 << '\n';
  put(1, "write\n");
  iovec parts[] = {{const_cast<char*>("wri"), 3}, {nullptr, 0}, {const_cast<char*>("tev\n"), 4}};
  CHECK_EQ(writev(2, parts, 3), 7);
  dprintf(1, "dprintf %d\n", 6);
  __dprintf_chk(2, 1, "dprintf_chk %d\n", 7);
  errno = ENOENT;
  perror("perror");
  program_invocation_name = program_invocation_short_name = const_cast<char*>("p");
  error(0, 0, "error");
  warnx("warnx");
  put(open("/dev/null", O_WRONLY), "another descriptor\n");
  fprintf(fopen("/dev/null", "w"), "another %s\n", "file");
  return 42;
}

// stdout is a file here, so stdio holds its lines back; the markers keep the order of the calls.
TEST_ON_BOTH_ROUTES(sends_each_line_once_and_when_it_is_printed) {
  CHECK_EQ(teed("tee_every_call"),
           (Texts{"printf 1", "fprintf 2", "printf_chk 3", "fprintf_chk 4", "puts",
                  "fputs, fwrite, c", "cout 5", "write", "writev", "dprintf 6", "dprintf_chk 7",
                  "perror: No such file or directory", "p: error", "p: warnx"}));
}

HELPER(tee_syslog) {
  // With no descriptor to spare, libc opens no socket, and nothing reaches the machine's log.
  constexpr rlimit kOnlyStandard{3, 64}, kEnough{64, 64};
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &kOnlyStandard), 0);
  openlog("t", LOG_PERROR, LOG_USER);
  setlogmask(LOG_UPTO(LOG_INFO));
  errno = EPERM;
  syslog(LOG_INFO, "syslog %d: %m", 1);
  __syslog_chk(LOG_INFO, 1, "syslog_chk %d\n", 2);
  syslog(LOG_DEBUG, "masked");
  return setrlimit(RLIMIT_NOFILE, &kEnough);  // LeakSanitizer opens files at exit
}

TEST_ON_BOTH_ROUTES(sends_a_syslog_message_once) {
  CHECK_EQ(teed("tee_syslog"), (Texts{"syslog 1: Operation not permitted", "syslog_chk 2"}));
}

HELPER(tee_errno) {
  errno = EDOM;
  printf("a%s\n", "");
  put(2, "b\n");
  const int kept = errno;
  close(2);
  const ssize_t result = write(2, "lost\n", 5);
  printf("%d %zd %d\n", kept == EDOM, result, errno == EBADF);
  return 0;
}

TEST_ON_BOTH_ROUTES(keeps_errno_and_does_not_send_a_failed_write) {
  CHECK_EQ(teed("tee_errno"), (Texts{"a", "b", "1 -1 1"}));
}

HELPER(tee_odd_lines) {
  printf("crlf\r\n%s\n", std::string(PERF_MARKER_MAX_SIZE + 1, 'x').c_str());
  for (int i = 0; i < 1000; ++i) printf("line %04d of many\n", i);
  fwprintf(stderr, L"wide %d\n", 1);
  printf("flushed, ");
  fflush(stdout);
  printf("no newline");
  return 0;
}

TEST_ON_BOTH_ROUTES(loses_no_line_whatever_its_ending_or_length) {
  Texts expected{"crlf", std::string(PERF_MARKER_MAX_SIZE, 'x'), "x"};
  for (int i = 0; i < 1000; ++i) expected.push_back(strf("line %04d of many", i));
  expected.insert(expected.end(), {"wide 1", "flushed, no newline"});
  CHECK(teed("tee_odd_lines") == expected);
}

HELPER(tee_after_exec) {
  put(1, "after exec");
  return 0;
}

HELPER(tee_processes) {
  printf("buffered%s\n", "");
  put(2, "parent");
  if (!fork()) exit(0);
  wait(nullptr);
  if (!fork()) {
    put(2, "before _exit");
    _exit(0);
  }
  wait(nullptr);
  execlp(harness::self().c_str(), "self", "--helper", "tee_after_exec", nullptr);
  return 1;
}

TEST_ON_BOTH_ROUTES(fork_repeats_nothing_and_exec_loses_nothing) {
  CHECK_EQ(teed("tee_processes"), (Texts{"buffered", "before _exit", "parent", "after exec"}));
}

HELPER(tee_threads) {
  signal(SIGALRM, [](int) { (void)!write(1, "signal\n", 7); });
  const itimerval often{{0, 2000}, {0, 2000}};
  setitimer(ITIMER_REAL, &often, nullptr);
  const auto log = [](char who) {
    for (int i = 0; i < 500; ++i) who == 'a' ? printf("a%d\n", i) : dprintf(1, "b%d\n", i);
  };
  std::thread other(log, 'b');
  log('a');
  other.join();
  signal(SIGALRM, SIG_IGN);
  return 0;
}

TEST_ON_BOTH_ROUTES(threads_and_signal_handlers_lose_no_line) {
  Texts lines = hear("perf-marker tee -- " + helper_command("tee_threads")).texts();
  std::erase(lines, "signal");
  Texts expected;
  for (int i = 0; i < 1000; ++i) expected.push_back(strf("%c%d", "ab"[i % 2], i / 2));
  std::sort(lines.begin(), lines.end());
  std::sort(expected.begin(), expected.end());
  CHECK_EQ(lines, expected);
}

TEST_ON_BOTH_ROUTES(a_tee_inside_a_tee_sends_once) {
  CHECK_EQ(hear("perf-marker tee -- perf-marker tee -- " + helper_command("tee_errno")).texts(),
           (Texts{"a", "b", "1 -1 1"}));
}

TEST_ON_BOTH_ROUTES(binary_output_is_left_out) {
  const Outcome outcome = hear(
      "seq 20000 >numbers; perf-marker tee -- sh -c "
      "'gzip <numbers >numbers.gz; echo text; /usr/bin/printf \"a\\\\0b\\\\n\"; echo more text'; "
      "gunzip <numbers.gz | cmp - numbers");
  CHECK_EQ(outcome.status, 0);
  CHECK_EQ(outcome.texts(), (Texts{"text", "more text"}));
}

HELPER(tee_stray_nul) {
  put(1, "before\n");
  put(1, {"a\0b\n", 4});
  put(1, "\x01\x02 still binary\n");
  put(1, "a line of the log\n");
  return 0;
}

TEST_ON_BOTH_ROUTES(a_log_goes_on_after_binary_output_and_shows_the_gap) {
  CHECK_EQ(
      teed("tee_stray_nul"),
      (Texts{"before", "perf marker tee: binary output is left out here", "a line of the log"}));
}

TEST_ON_BOTH_ROUTES(says_that_a_setuid_program_cannot_be_teed) {
  require_root();
  const Outcome outcome = hear("cp " + harness::self() + " copy && chown 65534 copy && " +
                               "chmod 4700 copy && perf-marker tee -- ./copy --helper tee_errno");
  CHECK_CONTAINS(outcome.err, "./copy is setuid, so it cannot be teed");
  CHECK_EQ(outcome.out, "a\n1 -1 1\n");
  CHECK_EQ(outcome.texts(), Texts{});
}

}  // namespace
