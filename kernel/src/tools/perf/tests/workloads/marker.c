// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <sys/prctl.h>
#include <linux/compiler.h>
#include <linux/prctl.h>
#include "../tests.h"

/* Sends each argument as a string, and then a binary marker. */
static int marker(int argc, const char **argv)
{
	for (int i = 0; i < argc; i++) {
		if (prctl(PR_TRACE_UEVENT, 0UL, strlen(argv[i]), argv[i], 0UL))
			return 1;
	}
	return prctl(PR_TRACE_UEVENT, 7UL, 2UL, "\x01\xfe", 0UL) ? 1 : 0;
}

DEFINE_WORKLOAD(marker);
