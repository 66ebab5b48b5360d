// SPDX-License-Identifier: GPL-2.0
/*
 * persistent_events: defines, lists and removes persistent perf events.
 *
 * See Documentation/trace/perf-persistent.rst.
 */

#define pr_fmt(fmt) "perf_persistent: " fmt

#include <linux/capability.h>
#include <linux/perf_persistent.h>
#include <linux/security.h>
#include <linux/tracefs.h>

#include <asm/setup.h>

#include "trace.h"

struct parser {
	const char			*line;
	/* A copy of the line, which parsing cuts into pieces. */
	char				*copy;
	struct perf_persistent_def	def;
	/* These keep the ids in def from passing to other events. */
	struct trace_event_file		*files[PERF_PERSISTENT_MAX_EVENTS];
};

enum parse_error {
	ERR_SYNTAX,
	ERR_BAD_NAME,
	ERR_BAD_EVENT,
	ERR_NO_EVENT,
	ERR_REPEATED,
	ERR_TOO_MANY,
	ERR_BAD_OPTION,
	ERR_BAD_PAGES,
	ERR_MEM_LATE,
	ERR_MEM_KEEPS,
	ERR_EXISTS,
	ERR_NO_NAME,
	ERR_NO_MEMORY,
	ERR_REFUSED,
};

/* Not const, as tracing_log_err() wants it. */
static const char *error_texts[ERR_REFUSED + 1] = {
	[ERR_SYNTAX]	= "Expected NAME=EVENT[+EVENT...][,pages=N][,overwrite] or -NAME",
	[ERR_BAD_NAME]	= "A name is 1 to 63 of A-Z a-z 0-9 _ -, not beginning with -",
	[ERR_BAD_EVENT]	= "An event is SYSTEM:EVENT or marker",
	[ERR_NO_EVENT]	= "No such event",
	[ERR_REPEATED]	= "The event is listed twice",
	[ERR_TOO_MANY]	= ("The most events in a ring is "
			   __stringify(PERF_PERSISTENT_MAX_EVENTS)),
	[ERR_BAD_OPTION]	= "The options are pages=N, overwrite and mem=REGION",
	[ERR_BAD_PAGES]	= "pages must be a power of two",
	[ERR_MEM_LATE]	= "mem= works only on the kernel's command line",
	[ERR_MEM_KEEPS]	= "mem= needs overwrite, or a full ring would drop the last record",
	[ERR_EXISTS]	= "The name is in use",
	[ERR_NO_NAME]	= "No persistent event has this name",
	[ERR_NO_MEMORY]	= "Out of memory, or above kernel.perf_event_persistent_kb",
	[ERR_REFUSED]	= "perf cannot record one of these events",
};

static int parse_error(struct parser *p, enum parse_error error, const char *where)
{
	tracing_log_err(NULL, "persistent_events", p->line, error_texts, error,
			where - p->copy);
	if (system_state < SYSTEM_RUNNING)
		pr_warn("skipping \"%s\": %s\n", p->line, error_texts[error]);
	if (error == ERR_NO_EVENT || error == ERR_NO_NAME)
		return -ENOENT;
	return error == ERR_TOO_MANY ? -E2BIG : -EINVAL;
}

static char *next_token(char **rest, const char *separator)
{
	char *token = strsep(rest, separator);

	return token ? strim(token) : NULL;
}

static int parse_event(struct parser *p, char *text)
{
	struct perf_persistent_def *def = &p->def;
	unsigned int i, nr = def->nr_events;
	char *rest = text;

	if (nr == PERF_PERSISTENT_MAX_EVENTS)
		return parse_error(p, ERR_TOO_MANY, text);

	if (!strcmp(text, "marker")) {
		if (!IS_ENABLED(CONFIG_PERF_MARKERS))
			return parse_error(p, ERR_NO_EVENT, text);
		def->events[nr] = PERF_PERSISTENT_MARKER;
	} else {
		char *system = next_token(&rest, ":");
		struct trace_event_file *file;

		if (!rest)
			return parse_error(p, ERR_BAD_EVENT, text);

		file = trace_get_event_file(NULL, system, strim(rest));
		if (IS_ERR(file))
			return parse_error(p, ERR_NO_EVENT, text);
		p->files[nr] = file;
		def->events[nr] = file->event_call->event.type;
	}
	def->nr_events++;

	for (i = 0; i < nr; i++) {
		if (def->events[i] == def->events[nr])
			return parse_error(p, ERR_REPEATED, text);
	}
	return 0;
}

static int parse_option(struct parser *p, char *value)
{
	char *key = next_token(&value, "=");

	if (!strcmp(key, "overwrite") && !value) {
		p->def.overwrite = true;
		return 0;
	}
	if (!strcmp(key, "mem") && value) {
		p->def.region = strim(value);
		return system_state < SYSTEM_RUNNING ? 0 : parse_error(p, ERR_MEM_LATE, key);
	}
	if (strcmp(key, "pages") || !value)
		return parse_error(p, ERR_BAD_OPTION, key);
	if (kstrtoul(strim(value), 10, &p->def.pages) || !is_power_of_2(p->def.pages))
		return parse_error(p, ERR_BAD_PAGES, value);
	return 0;
}

static int run_definition(struct parser *p, char *rest)
{
	char *name = next_token(&rest, "=");
	char *events = next_token(&rest, ",");
	int ret = 0;

	if (!events)
		return parse_error(p, ERR_SYNTAX, name);
	if (!perf_persistent_name_valid(name))
		return parse_error(p, ERR_BAD_NAME, name);

	p->def.name = name;
	while (events && !ret)
		ret = parse_event(p, next_token(&events, "+"));
	while (rest && !ret)
		ret = parse_option(p, next_token(&rest, ","));
	if (ret)
		return ret;
	if (p->def.region && !p->def.overwrite)
		return parse_error(p, ERR_MEM_KEEPS, p->def.region);

	ret = perf_persistent_create(&p->def);
	if (ret)
		parse_error(p, ret == -EEXIST ? ERR_EXISTS :
			       ret == -ENOMEM ? ERR_NO_MEMORY : ERR_REFUSED, name);
	return ret;
}

static int run_removal(struct parser *p, char *name)
{
	if (!perf_persistent_name_valid(name))
		return parse_error(p, ERR_BAD_NAME, name);

	return perf_persistent_remove(name) ? parse_error(p, ERR_NO_NAME, name) : 0;
}

static int run_line(const char *line)
{
	char *copy __free(kfree) = kstrdup(line, GFP_KERNEL);
	struct parser p = { .line = line, .copy = copy };
	unsigned int i;
	char *text;
	int ret;

	if (!copy)
		return -ENOMEM;

	text = strim(copy);
	if (!*text)
		return 0;
	if (*text == '-')
		return run_removal(&p, strim(text + 1));

	ret = run_definition(&p, text);
	for (i = 0; i < p.def.nr_events; i++) {
		if (p.files[i])
			trace_put_event_file(p.files[i]);
	}
	return ret;
}

static int persistent_events_show(struct seq_file *m, void *v)
{
	perf_persistent_show_all(m);
	return 0;
}

static int persistent_events_open(struct inode *inode, struct file *file)
{
	return security_locked_down(LOCKDOWN_TRACEFS) ?:
	       single_open(file, persistent_events_show, NULL);
}

static ssize_t persistent_events_write(struct file *file, const char __user *buf,
				       size_t count, loff_t *ppos)
{
	/* Ask the opener too, who may have handed the file to a setuid program. */
	if (!perfmon_capable() || !(file_ns_capable(file, &init_user_ns, CAP_PERFMON) ||
				    file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN)))
		return -EPERM;

	return trace_parse_run_command(file, buf, count, ppos, run_line);
}

static const struct file_operations persistent_events_fops = {
	.open		= persistent_events_open,
	.read		= seq_read,
	.write		= persistent_events_write,
	.llseek		= seq_lseek,
	.release	= single_release,
};

static int pers_show(struct seq_file *m, void *v)
{
	perf_persistent_show_users(m, (long)m->private);
	return 0;
}

static int pers_open(struct inode *inode, struct file *file)
{
	return single_open(file, pers_show, inode->i_private);
}

/* Like "id", this holds the event's id rather than a reference to it. */
const struct file_operations event_pers_fops = {
	.open		= pers_open,
	.read		= seq_read,
	.llseek		= seq_lseek,
	.release	= single_release,
};

/* The definitions from the command line, each followed by a newline. */
static char boot_lines[COMMAND_LINE_SIZE] __initdata;

static int __init perf_persistent_setup(char *line)
{
	size_t used = strlen(boot_lines);

	if (used + strlen(line) + 1 < sizeof(boot_lines))
		snprintf(boot_lines + used, sizeof(boot_lines) - used, "%s\n", line);
	else
		pr_warn("skipping \"%s\": Too many definitions\n", line);
	return 1;
}
__setup("perf_persistent=", perf_persistent_setup);

static void __init run_boot_lines(void)
{
	char *rest = boot_lines;

	while (rest)
		run_line(strsep(&rest, "\n"));
}

static int __init trace_perf_persistent_init(void)
{
	struct dentry *dir;
	int ret;

	if (tracing_init_dentry())
		return 0;

	dir = tracefs_create_dir("persistent", NULL);
	ret = dir ? perf_persistent_init(dir) : -ENOMEM;
	if (ret)
		return ret;

	trace_create_file("persistent_events", TRACE_MODE_WRITE, NULL, NULL,
			  &persistent_events_fops);
	run_boot_lines();
	return 0;
}
fs_initcall(trace_perf_persistent_init);
