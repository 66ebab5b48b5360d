# SPDX-License-Identifier: GPL-2.0
MARKER_SOURCES := $(wildcard tools/marker/*.cpp)
MARKER_LDLIBS := -lelf -lzstd -ldl
$(B)/obj/tools/marker/main.o: EXTRA_CXXFLAGS += -O0 -g0
$(eval $(call program,perf-marker,$(MARKER_SOURCES) $(TOOL_SOURCES),$(MARKER_LDLIBS)))

# The tee and the decoder are loaded into other programs, so they take no sanitizer, and the tee
# is linked as C to prove that it needs no C++ runtime.
TEE_LIBRARY := $(B)/lib/libperf-marker-tee.so
TEE_OBJECTS := $(call objects,$(wildcard tools/marker/tee/*.cpp))
EXAMPLE_DECODER := $(B)/lib/request-decoder.so
$(B)/obj/tools/marker/tee/%.o $(B)/obj/examples/decoder/%.o: EXTRA_FLAGS += -fPIC -fno-sanitize=all
$(TEE_OBJECTS): EXTRA_CXXFLAGS += -fno-exceptions -fvisibility=hidden
$(TEE_LIBRARY): $(TEE_OBJECTS)
$(EXAMPLE_DECODER): $(call objects,examples/decoder/request.c)
$(TEE_LIBRARY) $(EXAMPLE_DECODER):
	$(call say,LD)
	$(Q)$(CC) -shared -Wl,-z,defs,-z,now $(ALL_LDFLAGS) -fno-sanitize=all $^ -ldl $(finish)

$(eval $(call program,example-words,examples/timeline/words.cpp))

PROGRAMS += $(B)/bin/perf-marker $(TEE_LIBRARY) $(EXAMPLE_DECODER) $(B)/bin/example-words
HOSTTEST_LDLIBS += -lzstd

.PHONY: install-perf-marker
INSTALLS += install-perf-marker
install-perf-marker: $(B)/bin/perf-marker $(TEE_LIBRARY)
	$(call install-tool,perf-marker,tools/marker)
	install -D -m 644 $(TEE_LIBRARY) "$(DESTDIR)$(PREFIX)/lib/$(notdir $(TEE_LIBRARY))"
	install -D -m 644 lib/include/perf_marker_decoder.h "$(DESTDIR)$(PREFIX)/include/perf_marker_decoder.h"

MARKER_TEST_PROGRAMS := tests/marker_tool/programs
$(B)/obj/$(MARKER_TEST_PROGRAMS)/testdata.o: EXTRA_CXXFLAGS += -O1
$(eval $(call program,marker-testdata,$(MARKER_TEST_PROGRAMS)/testdata.cpp,-lzstd))

# The fuzzers need clang, so they have objects of their own.
FUZZ := build/fuzz
FUZZ_CXX ?= clang++
FUZZ_RUNS ?= 5000
FUZZ_SEED ?= 1
FUZZ_FLAGS := -std=c++20 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	-D_GLIBCXX_ASSERTIONS
FUZZ_SOURCES := $(addprefix lib/core/,ring sample sys text) $(basename $(wildcard lib/data/reader*.cpp)) \
	lib/data/writer tools/common/tool \
	$(addprefix tools/marker/,describe elf export json recording report slice spans symbols)
FUZZERS := $(FUZZ)/record $(FUZZ)/recording

$(FUZZ)/obj/%.o: %.cpp
	$(call say,CXX)
	$(Q)$(FUZZ_CXX) $(FUZZ_FLAGS) -Itools $(ALL_CPPFLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c $< $(finish)
$(FUZZERS): $(FUZZ)/%: $(FUZZ)/obj/$(MARKER_TEST_PROGRAMS)/fuzz_%.o $(FUZZ_SOURCES:%=$(FUZZ)/obj/%.o)
	$(call say,LD)
	$(Q)$(FUZZ_CXX) $(FUZZ_FLAGS) $^ $(MARKER_LDLIBS) $(finish)
-include $(shell find $(FUZZ)/obj -name '*.d' 2>/dev/null)

.PHONY: fuzz-parsers bench-marker-tool
fuzz-parsers: ## fuzz the perf.data and record parsers briefly (FUZZ_RUNS=, FUZZ_SEED=)
	$(Q)kernel/deps fuzz
	$(Q)$(MAKE) $(FUZZERS) $(B)/bin/marker-testdata
	$(Q)rm -rf $(FUZZ)/corpus && $(B)/bin/marker-testdata seeds $(FUZZ)/corpus
	$(Q)for fuzzer in $(notdir $(FUZZERS)); do \
		$(FUZZ)/$$fuzzer -seed=$(FUZZ_SEED) -runs=$(FUZZ_RUNS) -timeout=60 -close_fd_mask=3 \
			-artifact_prefix=$(FUZZ)/ $(FUZZ)/corpus/$$fuzzer 2>$(FUZZ)/$$fuzzer.log || \
			{ tail -n 40 $(FUZZ)/$$fuzzer.log; exit 1; }; \
		echo "$$fuzzer: $$(grep DONE $(FUZZ)/$$fuzzer.log)"; \
	done

bench-marker-tool: $(B)/bin/perf-marker $(B)/bin/marker-testdata ## time and memory of report and export at 10 million markers
	$(Q)kernel/deps bench-marker-tool
	$(Q)PATH="$(abspath $(B))/bin:$$PATH" $(MARKER_TEST_PROGRAMS)/scale
