/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_MARKER_H
#define __PERF_MARKER_H

#include <stdbool.h>
#include <stdio.h>
#include <linux/types.h>

#define MARKER_PMU_NAME "marker"

struct evlist;
struct evsel;
struct option;
struct perf_sample;

/* The payload is unaligned, and belongs to the sample. */
struct marker {
	u64 type;
	u32 size;
	u32 pid;
	const char *data;
};

bool evsel__is_marker(struct evsel *evsel);
void evsel__config_marker(struct evsel *evsel);
bool evlist__has_marker(struct evlist *evlist);

int evsel__parse_marker(const struct evsel *evsel, const struct perf_sample *sample,
			struct marker *marker);
void evsel__fprintf_marker(const struct evsel *evsel, const struct perf_sample *sample, FILE *fp);

void marker__fprintf(const struct marker *marker, FILE *fp);
void marker__fprintf_text(const char *text, size_t size, FILE *fp);
void marker__fprintf_double(double value, FILE *fp);

bool marker_spans__fprintf(const struct marker *marker, FILE *fp);
void marker_spans__exit(void);

int marker_decoders__parse_option(const struct option *opt, const char *file, int unset);
bool marker_decoders__fprintf(const struct marker *marker, FILE *fp);
void marker_decoders__exit(void);

#define OPT_MARKER_DECODER {							\
	.type = OPTION_CALLBACK, .long_name = "marker-decoder", .argh = "file",	\
	.help = "print markers with this shared object; may be repeated",	\
	.callback = marker_decoders__parse_option, .flags = PARSE_OPT_NONEG }

#endif /* __PERF_MARKER_H */
