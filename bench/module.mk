# SPDX-License-Identifier: GPL-2.0
BENCH_CORE := bench/main.cpp bench/machine.cpp bench/measure.cpp bench/sink.cpp
BENCH_SOURCES := $(BENCH_CORE) bench/routes.cpp $(wildcard bench/rows/*.cpp)

$(B)/obj/bench/%.o: EXTRA_CPPFLAGS += -Ibench
$(B)/obj/bench/rows/sweeps.o $(B)/obj/bench/routes.o: EXTRA_CXXFLAGS += -fno-omit-frame-pointer
# Nothing in these is timed, and they compile faster so.
$(B)/obj/bench/main.o $(B)/obj/bench/machine.o $(B)/obj/bench/report/%.o: EXTRA_CXXFLAGS += -O0

$(eval $(call program,perf-bench,$(BENCH_SOURCES),-lbenchmark -luring))
PROGRAMS += $(B)/bin/perf-bench

BENCH_REPORT := build/$(HOST_ARCH)/bin/perf-bench-report
$(B)/obj/bench/report/main.o: EXTRA_CPPFLAGS += -Itools
$(eval $(call program,perf-bench-report,$(wildcard bench/report/*.cpp) tools/common/tool.cpp))
HOST_PROGRAMS += $(B)/bin/perf-bench-report

# $(call bench-results,TARGET) is where a target's results go, less the extension.
bench-results = build/results/$1-$(BASE)-$(ARCH)$(if $(filter-out release,$(FLAVOR)),-$(FLAVOR))
bench-run = ARCH=$(ARCH) FOREIGN=$(FOREIGN) BIN=$(B)/bin REPORT=$(BENCH_REPORT) \
	SECOND_ARCH=$(if $(filter no,$(ARM64)),,$(filter-out $(ARCH),arm64)) \
	RESULTS=$(call bench-results,$@) bench/run
# Each target installs its packages first, and only then compiles.
bench-build = $(MAKE) ARCH=$(HOST_ARCH) SANITIZE= $(BENCH_REPORT)

.PHONY: bench
bench: ## compare the five routes with their peers in QEMU (ARM64=no skips the counter reads)
	@kernel/deps base $(ARCH)
	@+$(bench-build) -s
	@$(bench-run) quick $(RUN_FLAGS)
