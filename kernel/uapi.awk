# SPDX-License-Identifier: GPL-2.0
# Makes one header of the lines that the series adds to include/uapi. Each macro is guarded,
# with whatever precedes it, so that the header works beside stock and patched system headers.
BEGIN {
	print "/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */"
	print "/*"
	print " * Exported from the series by `make patches`. Upstream has reserved none of these"
	print " * numbers: use them only if /sys/bus/event_source/devices/marker exists."
	print " */"
	print "#ifndef PERF_MARKER_ABI_H\n#define PERF_MARKER_ABI_H\n"
	print "#include <linux/ioctl.h>\n#include <linux/perf_event.h>\n#include <linux/types.h>"
}
!sub(/^\+/, "") || /^(\+\+|$)/ { next }
/^(\t \*|#if|#endif|__SYSCALL|#define __NR_syscalls)/ { next }
/^\tPERF_COUNT_/ { $0 = "#define " $1 " " ($3 + 0) }
/^#define / { print "\n#ifndef " $2 "\n" pending $0 "\n#endif"; pending = ""; next }
{ pending = pending $0 "\n" }
END { print "\n#endif /* PERF_MARKER_ABI_H */" }
