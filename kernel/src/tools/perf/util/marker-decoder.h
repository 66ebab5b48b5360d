/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_MARKER_DECODER_H
#define __PERF_MARKER_DECODER_H

#include <stdbool.h>

#include "marker-payload.h"

struct option;

int marker_decoders__parse_option(const struct option *opt, const char *file, int unset);
bool marker_decoders__fprintf(const struct marker *marker, FILE *fp);
void marker_decoders__exit(void);

#define OPT_MARKER_DECODER {							\
	.type = OPTION_CALLBACK, .long_name = "marker-decoder", .argh = "file",	\
	.help = "print markers with this shared object; may be repeated",	\
	.callback = marker_decoders__parse_option, .flags = PARSE_OPT_NONEG }

#endif /* __PERF_MARKER_DECODER_H */
