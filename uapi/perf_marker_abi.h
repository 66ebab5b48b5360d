/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Exported from the series by `make patches`. Upstream has reserved none of these
 * numbers: use them only if /sys/bus/event_source/devices/marker exists.
 */
#ifndef PERF_MARKER_ABI_H
#define PERF_MARKER_ABI_H

#include <linux/ioctl.h>
#include <linux/perf_event.h>
#include <linux/types.h>

#ifndef __NR_perf_marker
#define __NR_perf_marker 511
#endif

#ifndef PERF_COUNT_SW_USERSPACE_EVENT
#define PERF_COUNT_SW_USERSPACE_EVENT 12
#endif

#ifndef PERF_SAMPLE_MARKER
/* Only for marker listeners, and instead of PERF_SAMPLE_RAW. */
#define PERF_SAMPLE_MARKER	(1U << 29)
#endif

#ifndef PERF_MARKER_MAX_SIZE
/*
 * Markers: see Documentation/userspace-api/perf_markers.rst.
 */
#define PERF_MARKER_MAX_SIZE		16384
#endif

#ifndef PERF_MARKER_TO_FD
#define PERF_MARKER_TO_FD		(1U << 31)
#endif

#ifndef PERF_EVENT_IOC_MARKER
struct perf_event_marker {
	__u64	type;
	__u32	size;
	__u32	flags;	/* must be 0 */
	__u64	data;	/* address of the payload */
};
#define PERF_EVENT_IOC_MARKER		_IOW('$', 0x40, struct perf_event_marker)
#endif

#ifndef PERF_EVENT_IOC_ENTRY
#define PERF_EVENT_IOC_ENTRY		PERF_EVENT_IOC_MARKER
#endif

#ifndef PERF_EVENT_IOC_SET_MARKER_TYPE
#define PERF_EVENT_IOC_SET_MARKER_TYPE	_IO('$', 0x41)	/* type by value */
#endif

#ifndef PERF_EVENT_IOC_ENABLE_UEVENT
#define PERF_EVENT_IOC_ENABLE_UEVENT	_IO('$', 0x42)	/* pid by value */
#endif

#ifndef PERF_EVENT_IOC_DISABLE_UEVENT
#define PERF_EVENT_IOC_DISABLE_UEVENT	_IO('$', 0x43)	/* pid by value */
#endif

#ifndef PERF_EVENT_IOC_PERSIST
/*
 * Persistent events: see Documentation/trace/perf-persistent.rst.
 */
struct perf_event_persist {
	char	name[64];
	__u64	flags;	/* must be 0 */
};
#define PERF_EVENT_IOC_PERSIST		_IOW('$', 0x44, struct perf_event_persist)
#endif

#ifndef PR_TRACE_UEVENT
/* Send a marker to perf: type, size, data, target */
#define PR_TRACE_UEVENT			0x55455654
#endif

#endif /* PERF_MARKER_ABI_H */
