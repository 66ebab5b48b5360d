/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_MARKER_H
#define __PERF_MARKER_H

#include <stdbool.h>
#include <stdio.h>
#include <linux/types.h>

#include "marker-decoder.h"
#include "marker-payload.h"
#include "marker-span.h"

#define MARKER_PMU_NAME "marker"

struct evlist;
struct evsel;
struct perf_sample;

bool evsel__is_marker(struct evsel *evsel);
void evsel__config_marker(struct evsel *evsel);
bool evlist__has_marker(struct evlist *evlist);

int evsel__parse_marker(const struct evsel *evsel, const struct perf_sample *sample,
			struct marker *marker);
void evsel__fprintf_marker(const struct evsel *evsel, const struct perf_sample *sample, FILE *fp);

void marker__fprintf(const struct marker *marker, FILE *fp);

#endif /* __PERF_MARKER_H */
