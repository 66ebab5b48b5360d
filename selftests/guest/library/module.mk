# SPDX-License-Identifier: GPL-2.0
# These mean something on any kernel and any PMU, so they run in the guest and on the host.
ON_BOTH := $(addprefix selftests/guest/library/,counter_direct.cpp record_region.cpp recorded.cpp)
$(B)/bin/perf-hosttests: $(call objects,$(ON_BOTH) $(addprefix selftests/support/,listener.cpp system.cpp)) | $(LIB_SO)

$(B)/bin/perf-selftests $(B)/bin/perf-hosttests: $(LIBPERF_A)
$(B)/obj/selftests/guest/library/counter_direct.o: EXTRA_CPPFLAGS += $(LIBPERF_CPPFLAGS)
$(B)/obj/selftests/guest/library/counter_direct.o: | $(KTREE)/Makefile
TIDY_FLAGS += $(LIBPERF_CPPFLAGS)

SAMPLY := $(CACHE)/samply/bin/samply
$(SAMPLY):
	@command -v micromamba >/dev/null || \
		{ echo 'cannot fetch samply: install micromamba, or pass SAMPLY=PATH' >&2; exit 1; }
	micromamba create -q -y -p $(CACHE)/samply -c conda-forge samply

.PHONY: test-samply
test-samply: $(SAMPLY) ## check that samply imports the library's files; fetches samply
	@$(MAKE) host-programs
	SAMPLY=$(SAMPLY) $(B)/bin/perf-hosttests --strict samply
	qemu/run -- env SAMPLY=$(SAMPLY) perf-hosttests --strict samply
