// SPDX-License-Identifier: GPL-2.0
/*
 * Markers: samples that user space sends, with a type and a payload.
 */
#include <byteswap.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "env.h"
#include "evlist.h"
#include "evsel.h"
#include "marker.h"
#include "pmu.h"
#include "sample.h"

/* The mappings are consecutive "type:name" strings. */
static bool is_marker_type(const struct perf_env *env, u32 type)
{
	char *mapping = env->pmu_mappings;

	for (int i = 0; i < env->nr_pmu_mappings; i++) {
		if (strtoul(mapping, &mapping, 10) == type)
			return !strcmp(mapping, ":" MARKER_PMU_NAME);
		mapping += strlen(mapping) + 1;
	}
	return false;
}

bool evsel__is_marker(struct evsel *evsel)
{
	const struct perf_event_attr *attr = &evsel->core.attr;
	const struct perf_env *env;

	if (attr->sample_type & PERF_SAMPLE_MARKER)
		return true;
	if (attr->type < PERF_TYPE_MAX)
		return evsel__match(evsel, SOFTWARE, SW_USERSPACE_EVENT);

	/* The PMU's number is dynamic: in a file it is not this machine's. */
	env = evsel__env(evsel);
	if (env && env->pmu_mappings)
		return is_marker_type(env, attr->type);
	if (evsel->pmu && !strcmp(evsel->pmu->name, MARKER_PMU_NAME))
		return true;
	return evsel->name && (!strcmp(evsel->name, MARKER_PMU_NAME) ||
			       strstarts(evsel->name, MARKER_PMU_NAME "/"));
}

/* The kernel records every marker, whatever period or frequency is asked for. */
void evsel__config_marker(struct evsel *evsel)
{
	evsel->core.attr.freq = 0;
	evsel->core.attr.sample_period = 1;
	evsel__set_sample_bit(evsel, TIME);
	evsel__set_sample_bit(evsel, CPU);
	evsel__set_sample_bit(evsel, PERIOD);
	evsel__set_sample_bit(evsel, RAW);
}

bool evlist__has_marker(struct evlist *evlist)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel__is_marker(evsel))
			return true;
	}
	return false;
}

int evsel__parse_marker(const struct evsel *evsel, const struct perf_sample *sample,
			struct marker *marker)
{
	const size_t header = sizeof(marker->size) + sizeof(marker->type);
	size_t size_at = 0, type_at = sizeof(marker->size);
	const char *raw = sample->raw_data;

	if (!raw || sample->raw_size < header)
		return -EINVAL;

	if (evsel->core.attr.sample_type & PERF_SAMPLE_MARKER) {
		type_at = 0;
		size_at = sizeof(marker->type);
	}
	memcpy(&marker->size, raw + size_at, sizeof(marker->size));
	memcpy(&marker->type, raw + type_at, sizeof(marker->type));
	if (evsel->needs_swap) {
		marker->size = bswap_32(marker->size);
		marker->type = bswap_64(marker->type);
	}
	marker->pid = sample->pid;
	marker->data = raw + header;

	return marker->size > sample->raw_size - header ? -EINVAL : 0;
}

/*
 * The length of the UTF-8 character at @s, or 0 if it is invalid, a backslash,
 * or one that moves the cursor or changes the direction of the text.
 */
static size_t printable_length(const unsigned char *s, size_t size)
{
	/* Less is an overlong form or, from 0x80, a C1 control. */
	static const u32 lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	size_t len = *s >= 0xf0 ? 4 : *s >= 0xe0 ? 3 : 2;
	u32 code = *s & (0x7f >> len);

	if (*s < 0x80)
		return *s >= ' ' && *s != 0x7f && *s != '\\';
	if (*s < 0xc0 || *s >= 0xf8 || len > size)
		return 0;

	for (size_t i = 1; i < len; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s[i] & 0x3f);
	}

	if (code < lowest[len] || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff) ||
	    (code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x2066 && code <= 0x2069))
		return 0;
	return len;
}

/*
 * Anybody can send a marker, and root may be reading: nothing in it may control
 * the terminal or start a line.
 */
void marker__fprintf_text(const char *text, size_t size, FILE *fp)
{
	const unsigned char *s = (const unsigned char *)text, *end = s + size;

	while (s < end) {
		size_t len = printable_length(s, end - s);

		if (len)
			fwrite(s, 1, len, fp);
		else if (*s == '\n')
			fputs("\\n", fp);
		else if (*s == '\r')
			fputs("\\r", fp);
		else if (*s == '\t')
			fputs("\\t", fp);
		else if (*s == '\\')
			fputs("\\\\", fp);
		else
			fprintf(fp, "\\x%02x", *s);
		s += len ?: 1;
	}
}

/* Use more digits only where they are needed to give the same value back. */
void marker__fprintf_double(double value, FILE *fp)
{
	char text[32];
	double back;

	for (int digits = 15; digits <= 17; digits++) {
		scnprintf(text, sizeof(text), "%.*g", digits, value);
		back = strtod(text, NULL);
		if (!memcmp(&back, &value, sizeof(value)))
			break;
	}
	fputs(text, fp);
}

void marker__fprintf(const struct marker *marker, FILE *fp)
{
	u32 size = marker->size;

	if (marker_decoders__fprintf(marker, fp))
		return;

	if (marker_spans__fprintf(marker, fp))
		return;

	if (marker->type) {
		fprintf(fp, "type=%#llx data=", (unsigned long long)marker->type);
		for (u32 i = 0; i < size; i++)
			fprintf(fp, "%02x", (u8)marker->data[i]);
		return;
	}

	/* A string ends in a NUL, and a log line in a newline before that. */
	if (size && marker->data[size - 1] == '\0')
		size--;
	if (size && marker->data[size - 1] == '\n')
		size--;
	marker__fprintf_text(marker->data, size, fp);
}

void evsel__fprintf_marker(const struct evsel *evsel, const struct perf_sample *sample, FILE *fp)
{
	struct marker marker;
	char *text = NULL;
	size_t size;
	FILE *mem;

	if (evsel__parse_marker(evsel, sample, &marker)) {
		fputs(sample->raw_data ? "[malformed]" : "[no payload: record with -R]", fp);
		return;
	}

	/* 'perf trace' writes to stderr, where each character would be a write(). */
	mem = open_memstream(&text, &size);
	marker__fprintf(&marker, mem ?: fp);
	if (mem && !fclose(mem) && text)
		fputs(text, fp);
	free(text);
}
