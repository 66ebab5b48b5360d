/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The interface of a marker decoder. See perf-marker-decoder(1).
 */
#ifndef PERF_MARKER_DECODER_H
#define PERF_MARKER_DECODER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Where a decoder puts its fields. Names and text are copied at once and
 * escaped, so they may hold any bytes. Members are only ever appended: compare
 * @size with their offset before using newer ones.
 */
struct perf_marker_fields {
	size_t size;
	void (*add_text)(struct perf_marker_fields *out, const char *name,
			 const char *text, size_t size);
	void (*add_signed)(struct perf_marker_fields *out, const char *name, int64_t value);
	void (*add_unsigned)(struct perf_marker_fields *out, const char *name, uint64_t value);
	void (*add_double)(struct perf_marker_fields *out, const char *name, double value);
};

/*
 * Return 1 if the marker was decoded, or 0 to decline it and discard any fields
 * added. @data may be unaligned and may come from any process. Neither pointer
 * outlives the call, and calls never overlap.
 */
int perf_marker_decode(uint64_t type, const void *data, size_t size,
		       struct perf_marker_fields *out);

#ifdef __cplusplus
}
#endif

#endif /* PERF_MARKER_DECODER_H */
