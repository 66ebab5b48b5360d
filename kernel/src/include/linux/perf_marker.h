/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LINUX_PERF_MARKER_H
#define _LINUX_PERF_MARKER_H

#include <linux/errno.h>
#include <linux/types.h>

#ifdef CONFIG_PERF_MARKERS
long perf_marker_send(u64 type, size_t size, const void __user *data,
		      unsigned long target);
#else
static inline long perf_marker_send(u64 type, size_t size,
				    const void __user *data,
				    unsigned long target)
{
	return -EINVAL;
}
#endif

#endif /* _LINUX_PERF_MARKER_H */
