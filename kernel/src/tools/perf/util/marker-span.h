/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_MARKER_SPAN_H
#define __PERF_MARKER_SPAN_H

#include <stdbool.h>

#include "marker-payload.h"

bool marker_spans__fprintf(const struct marker *marker, FILE *fp);
void marker_spans__exit(void);

#endif /* __PERF_MARKER_SPAN_H */
