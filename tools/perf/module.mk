# SPDX-License-Identifier: GPL-2.0
# perf itself, from the tree that has the series. Its source is in patches/.

ifndef FOREIGN
.PHONY: perf perf-is-current
perf: $(B)/bin/perf ## build the series' perf alone
	@:

# The script decides what is stale, since the objects are shared between checkouts.
$(B)/bin/perf: perf-is-current | $(KTREE)/Makefile
	$(Q)tools/perf/build $(KTREE) $(KWORK)/obj/perf $@
PROGRAMS += $(B)/bin/perf
endif
