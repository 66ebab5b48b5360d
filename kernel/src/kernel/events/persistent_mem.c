// SPDX-License-Identifier: GPL-2.0
/*
 * Persistent rings in a reserve_mem= region, which the next boot can read.
 *
 * The region may hold anything. Only its header is believed, and only as far
 * as to copy the rest for user space. The layout is in <linux/perf_previous.h>.
 */

#define pr_fmt(fmt) "perf_persistent: " fmt

#include <linux/buildid.h>
#include <linux/cacheflush.h>
#include <linux/crash_dump.h>
#include <linux/crc32.h>
#include <linux/io.h>
#include <linux/kmsg_dump.h>
#include <linux/mm.h>
#include <linux/security.h>
#include <linux/seq_file.h>
#include <linux/timekeeping.h>
#include <linux/trace_events.h>
#include <linux/uaccess.h>
#include <linux/utsname.h>
#include <linux/vmalloc.h>

#include <asm/sections.h>

#include "internal.h"
#include "marker.h"
#include "persistent.h"

/* perf_data_size() is computed as an int. */
#define MAX_RING_PAGES	(SZ_1G / PAGE_SIZE)

struct perf_persistent_region {
	struct list_head		entry;
	char				name[16];
	void				*memory;
	/* A copy, since the memory is where a fault may strike. */
	struct perf_previous_header	header;
	struct kmsg_dumper		dumper;
	struct delayed_work		clock_work;
};

/* The name holds a reference, and so does each open file. */
struct perf_previous {
	struct kref	ref;
	size_t		size;
	u8		data[];
};

/* Those in use. Changes only under persistent_change_lock. */
static LIST_HEAD(regions);

static void previous_free(struct kref *ref)
{
	vfree(container_of(ref, struct perf_previous, ref));
}

static int previous_open(struct inode *inode, struct file *file)
{
	struct perf_persistent *pers;
	int ret = security_locked_down(LOCKDOWN_TRACEFS);

	if (ret)
		return ret;
	if (file->f_mode & FMODE_WRITE)
		return -EACCES;

	guard(mutex)(&perf_persistent_lock);
	pers = perf_persistent_of(file);
	if (!pers)
		return -ENODEV;

	kref_get(&pers->previous->ref);
	file->private_data = pers->previous;
	return 0;
}

static ssize_t previous_read(struct file *file, char __user *buf, size_t count, loff_t *ppos)
{
	struct perf_previous *previous = file->private_data;

	return simple_read_from_buffer(buf, count, ppos, previous->data, previous->size);
}

static loff_t previous_llseek(struct file *file, loff_t offset, int whence)
{
	struct perf_previous *previous = file->private_data;

	return fixed_size_llseek(file, offset, whence, previous->size);
}

static int previous_release(struct inode *inode, struct file *file)
{
	struct perf_previous *previous = file->private_data;

	kref_put(&previous->ref, previous_free);
	return 0;
}

static const struct file_operations previous_fops = {
	.open		= previous_open,
	.read		= previous_read,
	.llseek		= previous_llseek,
	.release	= previous_release,
};

static u32 header_crc(const void *header, size_t size)
{
	size_t from = offsetof(struct perf_previous_header, version);

	return ~crc32_le(~0, header + from, size - from);
}

/* The machine check that ended the last boot may have been in this memory. */
static void copy_surviving(u8 *to, const u8 *from, size_t size, bool *poisoned)
{
	size_t at, len;

	for (at = 0; at < size; at += len) {
		len = min_t(size_t, size - at, PAGE_SIZE);
		if (copy_mc_to_kernel(to + at, from + at, len)) {
			memset(to + at, PERF_PREVIOUS_POISON, len);
			*poisoned = true;
		}
		cond_resched();
	}
}

/*
 * Makes the file "previous", if @memory begins with a header of any version.
 * Returns what went wrong, or NULL.
 */
static const char *keep_previous(struct perf_persistent *pers, const void *memory,
				 size_t size, bool *poisoned)
{
	struct perf_previous *previous = NULL;
	struct perf_previous_header header;

	copy_surviving((u8 *)&header, memory, sizeof(header), poisoned);
	if (header.magic != PERF_PREVIOUS_MAGIC)
		return NULL;
	if (header.size < sizeof(header) || header.size > header.total || header.total > size)
		return "their header is damaged";

	/* The OOM killer would find no victim yet, and so panic in every boot. */
	if (header.total >> PAGE_SHIFT < si_mem_available() / 2)
		previous = vmalloc(struct_size(previous, data, header.total));
	if (!previous)
		return "there is no memory to copy them";

	kref_init(&previous->ref);
	previous->size = header.total;
	copy_surviving(previous->data, memory, header.total, poisoned);
	if (header.crc != header_crc(previous->data, header.size)) {
		vfree(previous);
		return "their header is damaged";
	}

	pers->previous = previous;
	return perf_persistent_add_previous(pers, &previous_fops) ? NULL : "tracefs has no room";
}

/* Fills in the geometry, and returns whether it fits in @size bytes. */
static bool lay_out(struct perf_previous_header *header, unsigned int nr_events,
		    unsigned long pages, size_t size)
{
	u64 nr_rings = num_possible_cpus();

	header->page_size = PAGE_SIZE;
	header->pages = pages;
	header->nr_rings = nr_rings;
	header->nr_events = nr_events;
	header->size = sizeof(*header) + nr_events * sizeof(struct perf_previous_event) +
		       nr_rings * sizeof(struct perf_previous_ring);
	/* Each CPU's progress gets a cache line of its own. */
	header->state = ALIGN(header->size, sizeof(struct perf_previous_progress));
	header->rings = PAGE_ALIGN(header->state + sizeof(struct perf_previous_state) +
				   nr_rings * sizeof(struct perf_previous_progress));
	header->total = header->rings + nr_rings * (pages + 1) * PAGE_SIZE;
	return pages <= MAX_RING_PAGES && header->total <= size;
}

static bool lay_out_largest(struct perf_previous_header *header,
			    const struct perf_persistent_def *def, size_t size)
{
	unsigned long pages;

	if (def->pages)
		return lay_out(header, def->nr_events, def->pages, size);

	for (pages = MAX_RING_PAGES; pages; pages /= 2) {
		if (lay_out(header, def->nr_events, pages, size))
			return true;
	}
	return false;
}

static struct perf_previous_state *state_of(struct perf_persistent_region *region)
{
	return region->memory + region->header.state;
}

/* arm64 may throw its caches away at a reset. */
static void write_back(void *memory, size_t size)
{
#ifdef CONFIG_ARM64
	dcache_clean_poc((unsigned long)memory, (unsigned long)memory + size);
#endif
}

/* Takes no lock, for the sake of a panic. */
static void note_wall_clock(struct perf_persistent_region *region)
{
	struct perf_previous_state *state = state_of(region);
	u64 offset;

	scoped_guard(irqsave)
		offset = ktime_get_real_fast_ns() - ktime_get_mono_fast_ns();
	state->wall_offset = offset;
	state->wall_check = ~offset;
}

/* The clock is set late, and may be set again. A reset gives no warning. */
static void region_clock_work(struct work_struct *work)
{
	struct perf_persistent_region *region =
		container_of(work, typeof(*region), clock_work.work);

	note_wall_clock(region);
	write_back(state_of(region), sizeof(struct perf_previous_state));
	queue_delayed_work(system_power_efficient_wq, &region->clock_work, 2 * HZ);
}

/* Unlike the panic and reboot notifiers, this comes after nearly every record. */
static void region_dump(struct kmsg_dumper *dumper, struct kmsg_dump_detail *detail)
{
	struct perf_persistent_region *region = container_of(dumper, typeof(*region), dumper);

	if (detail->reason == KMSG_DUMP_PANIC)
		state_of(region)->ending = PERF_PREVIOUS_PANIC;
	else if (detail->reason != KMSG_DUMP_OOPS && !state_of(region)->ending)
		state_of(region)->ending = PERF_PREVIOUS_SHUTDOWN;

	note_wall_clock(region);
	write_back(region->memory, region->header.total);
}

/* Without this, a later boot would take the region for its predecessor's. */
static void invalidate(void *memory)
{
	*(u64 *)memory = 0;
	write_back(memory, sizeof(u64));
}

static int fall_back(struct perf_persistent *pers, const char *region, const char *why)
{
	pr_warn("\"%s\" will not survive a reboot: region \"%s\" is %s\n",
		pers->name, region, why);
	return 0;
}

/* Sets pers->region and pers->pages, or says in the log why not. */
int perf_persistent_mem_claim(struct perf_persistent *pers,
			      const struct perf_persistent_def *def)
{
	struct perf_previous_header header = {};
	struct perf_persistent_region *region;
	phys_addr_t start, size;
	bool poisoned = false;
	const char *problem;
	void *memory;

	if (is_kdump_kernel())
		return fall_back(pers, def->region, "not for a crash kernel");
	if (!reserve_mem_find_by_name(def->region, &start, &size))
		return fall_back(pers, def->region, "missing");
	if (!PAGE_ALIGNED(start))
		return fall_back(pers, def->region, "not aligned to a page");
	if (size < PAGE_SIZE)
		return fall_back(pers, def->region, "too small");
	list_for_each_entry(region, &regions, entry) {
		if (!strcmp(region->name, def->region))
			return fall_back(pers, def->region, "taken");
	}

	memory = phys_to_virt(start);
	problem = keep_previous(pers, memory, size, &poisoned);
	if (problem)
		pr_warn("\"%s\" has no previous records: %s\n", pers->name, problem);

	invalidate(memory);
	if (poisoned)
		return fall_back(pers, def->region, "poisoned");
	if (!lay_out_largest(&header, def, size))
		return fall_back(pers, def->region, "too small");

	region = kzalloc(sizeof(*region), GFP_KERNEL);
	if (!region)
		return -ENOMEM;

	/* User space will map this. */
	memset(memory, 0, header.total);
	strscpy(region->name, def->region);
	region->memory = memory;
	region->header = header;
	region->dumper.dump = region_dump;
	region->dumper.max_reason = KMSG_DUMP_SHUTDOWN;
	INIT_DEFERRABLE_WORK(&region->clock_work, region_clock_work);
	list_add(&region->entry, &regions);

	pers->region = region;
	pers->pages = header.pages;
	return 0;
}

struct perf_buffer *perf_persistent_mem_ring(struct perf_persistent *pers, int cpu)
{
	struct perf_persistent_region *region = pers->region;
	struct perf_previous_progress *progress = (void *)(state_of(region) + 1);
	unsigned long nth = bitmap_weight(cpumask_bits(cpu_possible_mask), cpu);
	struct perf_buffer *rb;

	rb = rb_alloc_reserved(region->memory + region->header.rings +
			       nth * (pers->pages + 1) * PAGE_SIZE,
			       pers->pages, cpu, progress + nth);
	if (rb)
		rb->persistent = true;
	return rb;
}

static void describe_event(struct perf_previous_event *to, struct perf_event *event)
{
	BUILD_BUG_ON(sizeof(event->attr) > sizeof(to->attr));
	memcpy(to->attr, &event->attr, sizeof(event->attr));

	if (is_marker_event(event))
		strscpy(to->name, "marker");
	else
		snprintf(to->name, sizeof(to->name), "%s:%s", event->tp_event->class->system,
			 trace_event_name(event->tp_event));
}

/* Writes the header, once the rings have their events. */
void perf_persistent_mem_seal(struct perf_persistent *pers)
{
	struct perf_persistent_region *region = pers->region;
	struct perf_previous_header *header = region->memory;
	struct perf_previous_event *events = (void *)(header + 1);
	struct perf_previous_ring *to = (void *)(events + region->header.nr_events);
	struct perf_persistent_ring *ring;
	unsigned int i;

	BUILD_BUG_ON(ARRAY_SIZE(to->ids) < PERF_PERSISTENT_MAX_EVENTS);

	ring = list_first_entry(&pers->rings, typeof(*ring), entry);
	for (i = 0; i < ring->nr_events; i++)
		describe_event(&events[i], ring->events[i]);

	list_for_each_entry(ring, &pers->rings, entry) {
		to->cpu = ring->cpu;
		for (i = 0; i < ring->nr_events; i++)
			to->ids[i] = ring->events[i]->id;
		to++;
	}

	*header = region->header;
	header->version = PERF_PREVIOUS_VERSION;
	header->stext = (unsigned long)_stext;
	build_id_parse_buf(&__start_notes, header->build_id, &__stop_notes - &__start_notes);
	strscpy(header->release, init_utsname()->release);
	header->crc = header_crc(header, header->size);
	header->magic = PERF_PREVIOUS_MAGIC;
	write_back(header, header->total);

	region_clock_work(&region->clock_work.work);
	kmsg_dump_register(&region->dumper);
}

/*
 * Nothing is defined after boot, so nobody else gets the memory while the rings
 * are still mapped.
 */
void perf_persistent_mem_release(struct perf_persistent *pers)
{
	struct perf_persistent_region *region = pers->region;

	if (pers->previous)
		kref_put(&pers->previous->ref, previous_free);
	if (!region)
		return;

	kmsg_dump_unregister(&region->dumper);
	cancel_delayed_work_sync(&region->clock_work);
	invalidate(region->memory);
	list_del(&region->entry);
	kfree(region);
}

void perf_persistent_mem_show(struct seq_file *m, struct perf_persistent *pers)
{
	if (pers->region)
		seq_printf(m, ",mem=%s", pers->region->name);
}
