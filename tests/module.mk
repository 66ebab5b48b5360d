# SPDX-License-Identifier: GPL-2.0
# perf-hosttests runs on the host: it holds the tests that need no patched kernel.
$(B)/obj/tests/%.o: EXTRA_CPPFLAGS += -Iselftests -Itests

$(eval $(call program,perf-hosttests,$(wildcard tests/*.cpp tests/*/*.cpp) $(HARNESS_SOURCES),$$(HOSTTEST_LDLIBS)))
HOST_PROGRAMS += $(B)/bin/perf-hosttests
