# SPDX-License-Identifier: GPL-2.0
# perf-selftests runs in the guest. Every .cpp file here, and one folder down, is part of it.
HARNESS_SOURCES := $(wildcard selftests/harness/*.cpp)
SELFTEST_SOURCES := $(wildcard selftests/*.cpp selftests/*/*.cpp)
SELFTEST_LDLIBS += -luring

# Tests are many and run briefly, so compile time matters more than their speed.
$(B)/obj/selftests/%.o $(B)/obj/tests/%.o: EXTRA_CXXFLAGS += -O0 -fno-omit-frame-pointer
$(B)/obj/selftests/%.o: EXTRA_CPPFLAGS += -Iselftests
$(B)/obj/selftests/harness/main.o: EXTRA_CPPFLAGS += -isystem $(KTREE)/tools/testing/selftests
$(B)/obj/selftests/harness/main.o: | $(KTREE)/Makefile

$(eval $(call program,perf-selftests,$(SELFTEST_SOURCES),$$(SELFTEST_LDLIBS)))
PROGRAMS += $(B)/bin/perf-selftests $(B)/share/source

$(B)/share/source:
	@mkdir -p $(@D) && ln -sfn ../../.. $@
