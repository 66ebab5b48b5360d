# SPDX-License-Identifier: GPL-2.0
# The headers are the same on every architecture, so the host's serve a cross build too.
TRACEFS_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I libtracefs 2>/dev/null))

$(B)/obj/tools/persist/tracepoints.o: EXTRA_CPPFLAGS += $(TRACEFS_CPPFLAGS)
TIDY_FLAGS += $(TRACEFS_CPPFLAGS)
# CLI11 and nlohmann/json take long to optimise, and nothing in these files is hot.
$(B)/obj/tools/persist/main.o $(B)/obj/tools/persist/list.o: EXTRA_CXXFLAGS += -O0

$(eval $(call program,perf-persist,$(wildcard tools/persist/*.cpp) $(TOOLS_A),-ltracefs -ltraceevent))
PROGRAMS += $(B)/bin/perf-persist
INSTALLS += install-perf-persist

.PHONY: install-perf-persist
install-perf-persist: $(B)/bin/perf-persist
	$(call install-tool,perf-persist,tools/persist)
