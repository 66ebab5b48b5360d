// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>

#include "debug.h"
#include "event.h"
#include "evsel.h"
#include "marker.h"
#include "sample.h"
#include "tests.h"

#define EXAMPLE(type, data, text) { type, data, sizeof(data) - 1, text }
/* Version 1, a kind, the name at 16, and the low byte of the word. */
#define HEADER(kind, word) "\1" kind "\20\0\0\0\0\0" word "\0\0\0\0\0\0\0"

static const struct example {
	u64 type;
	const char *data;
	u32 size;
	const char *text;
} examples[] = {
	EXAMPLE(0, "\0", ""),
	EXAMPLE(0, "a line\n\0", "a line"),
	EXAMPLE(0, "\33[2J\r\n\t\\\0\177\0", "\\x1b[2J\\r\\n\\t\\\\\\x00\\x7f"),
	/* Valid UTF-8; then a C1 control, an overlong form, an override, a stump. */
	EXAMPLE(0, "\303\251\360\237\230\200\0", "\303\251\360\237\230\200"),
	EXAMPLE(0, "\302\233\300\257\342\200\256\342\202\0",
		"\\xc2\\x9b\\xc0\\xaf\\xe2\\x80\\xae\\xe2\\x82"),
	EXAMPLE(1ULL << 63, "\0\377", "type=0x8000000000000000 data=00ff"),
	EXAMPLE(0xffffff00, HEADER("\0", "\7") "load\0", "begin load #7"),
	EXAMPLE(0xffffff04, HEADER("\0", "\7") "\0", "leave load #7"),
	EXAMPLE(0xffffff03, HEADER("\0", "\7") "\0", "enter load #7"),
	EXAMPLE(0xffffff01, HEADER("\0", "\7") "\0", "end load #7"),
	EXAMPLE(0xffffff01, HEADER("\0", "\7") "\0", "end #7"),
	EXAMPLE(0xffffff02, HEADER("\2", "\52") "depth\0", "value depth=42"),
	EXAMPLE(0xffffff00, HEADER("\0", "\7") "x",
		"type=0xffffff00 data=0100100000000000070000000000000078"),
};

/* A sample with nothing but the marker, which claims to be @size bytes long. */
static void build_sample(union perf_event *event, u64 sample_type __maybe_unused,
			 const struct example *example, u32 size)
{
	u32 raw_size = PERF_ALIGN(example->size, 8) + 12;
	char *body = (char *)event + sizeof(event->header);

	memset(event, 0, sizeof(*event));
	event->header.type = PERF_RECORD_SAMPLE;
	if (sample_type & PERF_SAMPLE_MARKER) {
		event->header.size = sizeof(event->header) + PERF_ALIGN(12 + example->size, 8);
		memcpy(body, &example->type, 8);
		memcpy(body + 8, &size, 4);
		memcpy(body + 12, example->data, example->size);
		return;
	}
	event->header.size = sizeof(event->header) + 4 + raw_size;
	memcpy(body, &raw_size, 4);
	memcpy(body + 4, &size, 4);
	memcpy(body + 8, &example->type, 8);
	memcpy(body + 16, example->data, example->size);
}

static int check_example(struct evsel *evsel, const struct example *example)
{
	u64 sample_type = evsel->core.attr.sample_type;
	struct perf_sample sample;
	union perf_event event;
	struct marker marker;
	char text[128] = "";
	FILE *fp;
	int err;

	build_sample(&event, sample_type, example, example->size);
	TEST_ASSERT_VAL("cannot parse", !evsel__parse_sample(evsel, &event, &sample));
	fp = fmemopen(text, sizeof(text), "w");
	if (fp) {
		evsel__fprintf_marker(evsel, &sample, fp);
		fclose(fp);
	}
	if (strcmp(text, example->text)) {
		pr_debug("expected '%s', got '%s'\n", example->text, text);
		return TEST_FAIL;
	}

	build_sample(&event, sample_type, example, example->size + 8);
	err = evsel__parse_sample(evsel, &event, &sample) ?:
	      evsel__parse_marker(evsel, &sample, &marker);
	TEST_ASSERT_VAL("took a size beyond the record", err);
	return TEST_OK;
}

static int check_layout(u64 sample_type)
{
	struct evsel evsel = { .core.attr.sample_type = sample_type };
	int ret = TEST_OK;

	for (size_t i = 0; i < ARRAY_SIZE(examples) && ret == TEST_OK; i++)
		ret = check_example(&evsel, &examples[i]);
	marker_spans__exit();
	return ret;
}

static int test__marker(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	return check_layout(PERF_SAMPLE_RAW) ?: check_layout(PERF_SAMPLE_MARKER);
}

DEFINE_SUITE("Print marker payloads", marker);
