/* SPDX-License-Identifier: GPL-2.0 */
/* The benchmark's LTTng-UST tracepoints. LTTng's headers read this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER perf_bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng/provider.h"

#if !defined(BENCH_LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(perf_bench, fixed, LTTNG_UST_TP_ARGS(const char*, data),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_array(char, data, data, 16)))

LTTNG_UST_TRACEPOINT_EVENT(perf_bench, sized, LTTNG_UST_TP_ARGS(const char*, data, unsigned, size),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_sequence(char, data, data, unsigned,
                                                                        size)))

#endif

#include <lttng/tracepoint-event.h>
