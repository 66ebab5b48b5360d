// SPDX-License-Identifier: GPL-2.0
/*
 * Decoders: shared objects that turn a program's binary markers into fields.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>
#include <linux/list.h>

#include "../include/perf/perf_marker_decoder.h"
#include "debug.h"
#include "marker-decoder.h"

struct decoder {
	struct list_head node;
	void *handle;
	typeof(perf_marker_decode) *decode;
};

static LIST_HEAD(decoders);

/* Fields go to memory first, because the decoder may yet decline. */
struct fields {
	struct perf_marker_fields ops;
	FILE *fp;
};

static FILE *start_field(struct perf_marker_fields *out, const char *name)
{
	FILE *fp = container_of(out, struct fields, ops)->fp;

	if (ftell(fp))
		fputc(' ', fp);
	if (name)
		marker__fprintf_text(name, strlen(name), fp);
	fputc('=', fp);
	return fp;
}

static void add_text(struct perf_marker_fields *out, const char *name,
		     const char *text, size_t size)
{
	marker__fprintf_text(text, text ? size : 0, start_field(out, name));
}

static void add_signed(struct perf_marker_fields *out, const char *name, int64_t value)
{
	fprintf(start_field(out, name), "%lld", (long long)value);
}

static void add_unsigned(struct perf_marker_fields *out, const char *name, uint64_t value)
{
	fprintf(start_field(out, name), "%llu", (unsigned long long)value);
}

static void add_double(struct perf_marker_fields *out, const char *name, double value)
{
	marker__fprintf_double(value, start_field(out, name));
}

static bool decoder__fprintf(struct decoder *decoder, const struct marker *marker, FILE *fp)
{
	char *text = NULL;
	size_t size;
	struct fields fields = {
		.ops = {
			.size		= sizeof(fields.ops),
			.add_text	= add_text,
			.add_signed	= add_signed,
			.add_unsigned	= add_unsigned,
			.add_double	= add_double,
		},
		.fp = open_memstream(&text, &size),
	};
	bool decoded;

	if (!fields.fp)
		return false;

	decoded = decoder->decode(marker->type, marker->data, marker->size, &fields.ops) > 0;
	if (fclose(fields.fp) || !text)
		decoded = false;
	if (decoded)
		fputs(text, fp);
	free(text);
	return decoded;
}

/* Returns false, having printed nothing, if no decoder takes the marker. */
bool marker_decoders__fprintf(const struct marker *marker, FILE *fp)
{
	struct decoder *decoder;

	list_for_each_entry(decoder, &decoders, node) {
		if (decoder__fprintf(decoder, marker, fp))
			return true;
	}
	return false;
}

int marker_decoders__parse_option(const struct option *opt __maybe_unused, const char *file,
				  int unset __maybe_unused)
{
	struct decoder *decoder;
	char *path;

	/* Without a slash, dlopen() would search the library path instead. */
	if (asprintf(&path, "%s%s", strchr(file, '/') ? "" : "./", file) < 0)
		return -ENOMEM;

	decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		goto out_free;

	decoder->handle = dlopen(path, RTLD_NOW);
	if (!decoder->handle) {
		pr_err("Cannot load the marker decoder: %s\n", dlerror());
		goto out_free;
	}

	decoder->decode = dlsym(decoder->handle, "perf_marker_decode");
	if (!decoder->decode) {
		pr_err("%s is not a marker decoder: it must export perf_marker_decode()\n", file);
		dlclose(decoder->handle);
		goto out_free;
	}

	list_add_tail(&decoder->node, &decoders);
	free(path);
	return 0;

out_free:
	free(decoder);
	free(path);
	return -1;
}

void marker_decoders__exit(void)
{
	struct decoder *decoder, *next;

	list_for_each_entry_safe(decoder, next, &decoders, node) {
		list_del(&decoder->node);
		dlclose(decoder->handle);
		free(decoder);
	}
}
