// SPDX-License-Identifier: MIT
// A server in which a few requests are slow, for three reasons. docs/slow-requests.md finds them.
#define _GNU_SOURCE
#include <perf_marker.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define VISIBLE __attribute__((noinline))

enum { kOrders = 400, kWorkers = 2 };

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static int orders[2];  // a pipe, which is the workers' queue

struct order {
  int id;
  uint64_t span;
};

VISIBLE static void* reprice(void* unused) {
  pthread_setname_np(pthread_self(), "reprice");
  usleep(500000);
  pthread_mutex_lock(&prices);
  usleep(40000);
  pthread_mutex_unlock(&prices);
  return unused;
}

VISIBLE static int look_up_price(int id) {
  PERF_SPAN("price");
  pthread_mutex_lock(&prices);
  pthread_mutex_unlock(&prices);
  return id == 300 ? 64 << 20 : 4096;
}

VISIBLE static void render_invoice(size_t size) {
  char* const page = malloc(size);
  for (size_t i = 0; page && i < size; i += 64) ((volatile char*)page)[i] = ' ';
  free(page);
}

static void* work(void* unused) {
  pthread_setname_np(pthread_self(), "worker");
  for (struct order order; read(orders[0], &order, sizeof order) > 0;) {
    PERF_SPAN_ENTER(order.span);
    render_invoice(look_up_price(order.id));
    PERF_SPAN_END(order.span);
  }
  return unused;
}

int main(void) {
  pthread_t threads[kWorkers + 1];
  if (pipe(orders)) return 1;
  for (int i = 0; i <= kWorkers; ++i) pthread_create(&threads[i], NULL, i ? work : reprice, NULL);
  for (int id = 0; id < kOrders; ++id) {
    const struct order order = {id, PERF_SPAN_BEGIN("order")};
    PERF_MARK_INT("id", id);
    PERF_SPAN_LEAVE(order.span);
    if (write(orders[1], &order, sizeof order) < 0) return 1;
    usleep(5000);
  }
  close(orders[1]);
  for (int i = 0; i <= kWorkers; ++i) pthread_join(threads[i], NULL);
}
