/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LINUX_PERF_PERSISTENT_H
#define _LINUX_PERF_PERSISTENT_H

#include <linux/init.h>
#include <linux/types.h>

struct dentry;
struct seq_file;

/* The most events that one persistent ring holds. */
#define PERF_PERSISTENT_MAX_EVENTS	32

/* The data pages in a ring whose definition does not say. */
#define PERF_PERSISTENT_DEFAULT_PAGES	16

/* Stands for "marker" among tracepoint ids, none of which is 0. */
#define PERF_PERSISTENT_MARKER		0

/**
 * struct perf_persistent_def - the definition of a persistent event
 * @name: what it is called
 * @pages: the data pages in each CPU's ring: a power of two, or 0 for the default
 * @region: the reserve_mem= region for the rings, or NULL; only while booting
 * @overwrite: keep the newest records rather than the oldest
 * @nr_events: the number of @events
 * @events: tracepoint ids, or PERF_PERSISTENT_MARKER
 */
struct perf_persistent_def {
	const char	*name;
	unsigned long	pages;
	const char	*region;
	bool		overwrite;
	unsigned int	nr_events;
	int		events[PERF_PERSISTENT_MAX_EVENTS];
};

bool perf_persistent_name_valid(const char *name);
int perf_persistent_create(const struct perf_persistent_def *def);
int perf_persistent_remove(const char *name);
int __init perf_persistent_init(struct dentry *dir);

void perf_persistent_show_all(struct seq_file *m);
void perf_persistent_show_users(struct seq_file *m, int tracepoint);

#endif /* _LINUX_PERF_PERSISTENT_H */
