/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_MARKER_PAYLOAD_H
#define __PERF_MARKER_PAYLOAD_H

#include <stdio.h>
#include <linux/types.h>

/* The payload is unaligned, and belongs to the sample. */
struct marker {
	u64 type;
	u32 size;
	u32 pid;
	const char *data;
};

void marker__fprintf_text(const char *text, size_t size, FILE *fp);
void marker__fprintf_double(double value, FILE *fp);

#endif /* __PERF_MARKER_PAYLOAD_H */
