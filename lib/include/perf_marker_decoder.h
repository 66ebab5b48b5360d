/* SPDX-License-Identifier: MIT */
/*
 * A decoder is a shared object that turns an application's binary markers into named fields:
 *
 *   perf script --marker-decoder FILE.so
 *   perf trace --marker-decoder FILE.so
 *   perf marker watch --decoder FILE.so
 *
 * It exports perf_marker_decode() and links against nothing of ours. A reader offers each marker
 * to its decoders in the order given, before its own decoding, and prints the first answer as
 * "name=value name=value".
 */
#ifndef PERF_MARKER_DECODER_H
#define PERF_MARKER_DECODER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Where a decoder puts its fields; pass `out` itself back as the first argument. Names and text
 * are copied at once and escaped by the reader, so text may hold any bytes. Later releases only
 * append members: compare `size` with their offset before using them.
 */
struct perf_marker_fields {
  size_t size; /* of this structure, as the reader knows it */
  void (*add_text)(struct perf_marker_fields* out, const char* name, const char* text, size_t size);
  void (*add_signed)(struct perf_marker_fields* out, const char* name, int64_t value);
  void (*add_unsigned)(struct perf_marker_fields* out, const char* name, uint64_t value);
  void (*add_double)(struct perf_marker_fields* out, const char* name, double value);
};

/*
 * Returns 1 if it decoded the marker. Returns 0 to decline, which discards any fields it added.
 * `data` may be unaligned and comes from any process, so check `size` and copy before use. Neither
 * pointer outlives the call. Calls never overlap.
 */
__attribute__((visibility("default"))) int perf_marker_decode(uint64_t type, const void* data,
                                                              size_t size,
                                                              struct perf_marker_fields* out);

#ifdef __cplusplus
}
#endif

#endif
