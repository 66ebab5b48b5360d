/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Exported from the series by `make patches`. */
#ifndef PERF_MARKER_ABI_H
#define PERF_MARKER_ABI_H
#include <linux/ioctl.h>
#include <linux/perf_event.h>
#include <linux/types.h>
#ifndef PERF_MARKER_MAX_SIZE
#define PERF_COUNT_SW_USERSPACE_EVENT 12
#define PERF_MARKER_MAX_SIZE 16384
#define PERF_MARKER_TO_FD (1U << 31)
struct perf_event_marker { __u64 type; __u32 size; __u32 flags; __u64 data; };
struct perf_event_persist { char name[64]; __u64 flags; };
#define PERF_EVENT_IOC_MARKER _IOW('$', 0x40, struct perf_event_marker)
#define PERF_EVENT_IOC_ENTRY PERF_EVENT_IOC_MARKER
#define PERF_EVENT_IOC_SET_MARKER_TYPE _IO('$', 0x41)
#define PERF_EVENT_IOC_ENABLE_UEVENT _IO('$', 0x42)
#define PERF_EVENT_IOC_DISABLE_UEVENT _IO('$', 0x43)
#define PERF_EVENT_IOC_PERSIST _IOW('$', 0x44, struct perf_event_persist)
#define PERF_SAMPLE_MARKER (1U << 29)
#define PR_TRACE_UEVENT 0x55455654
#define __NR_perf_marker 511
#endif
#endif
