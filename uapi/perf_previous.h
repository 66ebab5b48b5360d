/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The memory in which perf rings outlast the kernel, which is also the content
 * of persistent/NAME/previous in tracefs. It is in the writer's byte order.
 *
 *	0	struct perf_previous_header
 *		struct perf_previous_event, nr_events of them
 *		struct perf_previous_ring, nr_rings of them
 *	state	struct perf_previous_state
 *		struct perf_previous_progress, nr_rings of them
 *	rings	a control page and the data pages, nr_rings times
 *
 * See Documentation/trace/perf-persistent.rst.
 */
#ifndef _UAPI_LINUX_PERF_PREVIOUS_H
#define _UAPI_LINUX_PERF_PREVIOUS_H

#include <linux/types.h>

#define PERF_PREVIOUS_MAGIC	0x5645525046524550ULL	/* "PERFPREV" */
#define PERF_PREVIOUS_VERSION	1

/* Fills a page that the next kernel could not read. */
#define PERF_PREVIOUS_POISON	0xfd

/* Every version begins with the fields up to and including total. */
struct perf_previous_header {
	__u64	magic;
	__u32	crc;		/* zlib's CRC-32, from version up to size */
	__u32	version;
	__u64	size;		/* of the part that never changes */
	__u64	total;		/* of everything */

	__u64	state;		/* an offset; see above */
	__u64	rings;		/* likewise */
	__u32	page_size;
	__u32	pages;		/* data pages in each ring */
	__u32	nr_rings;
	__u32	nr_events;	/* in each ring */

	__u64	stext;		/* where the writer's code was */
	__u8	build_id[20];	/* the writer's, or zeros */
	char	release[68];
};

struct perf_previous_event {
	char	name[128];	/* SYSTEM:EVENT or "marker" */
	__u8	attr[256];	/* struct perf_event_attr, then zeros */
};

struct perf_previous_ring {
	__u64	cpu;
	__u64	ids[32];	/* of its events, in their order */
};

enum perf_previous_ending {
	PERF_PREVIOUS_UNKNOWN	= 0,	/* a reset, or a crash kernel */
	PERF_PREVIOUS_PANIC	= 1,
	PERF_PREVIOUS_SHUTDOWN	= 2,
};

struct perf_previous_state {
	__u64	wall_offset;	/* CLOCK_REALTIME - CLOCK_MONOTONIC, in ns */
	__u64	wall_check;	/* ~wall_offset, or that is not valid */
	__u64	ending;
	__u64	reserved[13];
};

#define PERF_PREVIOUS_DEPTHS	6

/* The last run of whole records that writers at one depth of nesting left. */
struct perf_previous_nested {
	__u64	head;		/* they lie from here ... */
	__u64	tail;		/* ... up to here, if this is the greater */
};

/*
 * What data_head does not tell about a ring whose writers stopped halfway.
 * Like data_head, these count down from 0.
 */
struct perf_previous_progress {
	__u64	claimed;	/* bytes down to here may have been written */
	__u64	reserved[3];
	struct perf_previous_nested nested[PERF_PREVIOUS_DEPTHS];
};

#endif /* _UAPI_LINUX_PERF_PREVIOUS_H */
