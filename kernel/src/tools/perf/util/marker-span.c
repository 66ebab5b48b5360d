// SPDX-License-Identifier: GPL-2.0
/*
 * Spans and values. These marker types are a convention between programs and
 * tools, and mean nothing to the kernel.
 */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <linux/hashtable.h>
#include <linux/kernel.h>
#include <linux/list.h>

#include "marker-span.h"

#define MARKER_SPAN_BEGIN	0xffffff00
#define MARKER_SPAN_END		0xffffff01
#define MARKER_VALUE		0xffffff02
#define MARKER_SPAN_ENTER	0xffffff03
#define MARKER_SPAN_LEAVE	0xffffff04

#define MARKER_VERSION		1

enum { VALUE_SIGNED = 1, VALUE_UNSIGNED, VALUE_DOUBLE };

/* Little-endian. A name that ends in a NUL follows, at @name_offset. */
struct span_header {
	u8 version;
	u8 kind;
	u16 name_offset;
	u32 reserved;
	u64 word;	/* a span's id, or a value's bits */
};

/*
 * An end carries only the id, so keep the names of open spans. Some never end:
 * past this many, forget the oldest.
 */
#define MAX_OPEN_SPANS		16384

struct span {
	struct hlist_node hash;
	struct list_head age;
	u64 id;
	u32 pid;
	char name[];
};

static DEFINE_HASHTABLE(spans, 12);
static LIST_HEAD(spans_by_age);
static unsigned int nr_spans;

static u64 span_key(u32 pid, u64 id)
{
	return id ^ (u64)pid << 32;
}

static void span__delete(struct span *span)
{
	hash_del(&span->hash);
	list_del(&span->age);
	nr_spans--;
	free(span);
}

static void span__begin(u32 pid, u64 id, const char *name)
{
	size_t size = strlen(name) + 1;
	struct span *span = malloc(sizeof(*span) + size);

	if (!span)
		return;
	if (nr_spans == MAX_OPEN_SPANS)
		span__delete(list_first_entry(&spans_by_age, struct span, age));

	span->id = id;
	span->pid = pid;
	memcpy(span->name, name, size);
	hash_add(spans, &span->hash, span_key(pid, id));
	list_add_tail(&span->age, &spans_by_age);
	nr_spans++;
}

/* Finds the latest, should an id be used twice. */
static struct span *span__find(u32 pid, u64 id)
{
	struct span *span;

	hash_for_each_possible(spans, span, hash, span_key(pid, id)) {
		if (span->pid == pid && span->id == id)
			return span;
	}
	return NULL;
}

static void fprintf_span(const char *what, const char *name, u64 id, FILE *fp)
{
	fprintf(fp, "%s ", what);
	marker__fprintf_text(name, strlen(name), fp);
	fprintf(fp, "%s#%llx", *name ? " " : "", (unsigned long long)id);
}

static void fprintf_value(const char *name, u8 kind, u64 bits, FILE *fp)
{
	double value;

	fputs("value ", fp);
	marker__fprintf_text(name, strlen(name), fp);
	fputc('=', fp);

	if (kind == VALUE_SIGNED) {
		fprintf(fp, "%lld", (long long)bits);
	} else if (kind == VALUE_UNSIGNED) {
		fprintf(fp, "%llu", (unsigned long long)bits);
	} else {
		memcpy(&value, &bits, sizeof(value));
		marker__fprintf_double(value, fp);
	}
}

/* Returns false, having printed nothing, unless this is a valid span or value. */
bool marker_spans__fprintf(const struct marker *marker, FILE *fp)
{
	struct span_header header;
	struct span *span;
	const char *name;
	u32 offset;
	u64 word;

	if (marker->type < MARKER_SPAN_BEGIN || marker->type > MARKER_SPAN_LEAVE ||
	    marker->size < sizeof(header))
		return false;

	memcpy(&header, marker->data, sizeof(header));
	offset = le16toh(header.name_offset);
	word = le64toh(header.word);
	if (header.version != MARKER_VERSION || offset < sizeof(header) || offset >= marker->size)
		return false;

	name = marker->data + offset;
	if (!memchr(name, '\0', marker->size - offset))
		return false;

	if (marker->type == MARKER_VALUE) {
		if (header.kind < VALUE_SIGNED || header.kind > VALUE_DOUBLE)
			return false;
		fprintf_value(name, header.kind, word, fp);
	} else if (!word) {
		return false;
	} else if (marker->type == MARKER_SPAN_BEGIN) {
		fprintf_span("begin", name, word, fp);
		span__begin(marker->pid, word, name);
	} else {
		bool ends = marker->type == MARKER_SPAN_END;

		span = span__find(marker->pid, word);
		fprintf_span(ends ? "end" : marker->type == MARKER_SPAN_ENTER ? "enter" : "leave",
			     span ? span->name : "", word, fp);
		if (span && ends)
			span__delete(span);
	}
	return true;
}

void marker_spans__exit(void)
{
	struct span *span, *next;

	list_for_each_entry_safe(span, next, &spans_by_age, age)
		span__delete(span);
}
