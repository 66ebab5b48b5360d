# SPDX-License-Identifier: GPL-2.0
MAKEFLAGS += --no-builtin-rules --no-print-directory
SHELL := bash
.DEFAULT_GOAL := programs

BASE ?= 6.12
FLAVOR ?= release
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/perf-markers
KTREE := $(if $(KSRC),$(abspath $(KSRC)),$(CACHE)/$(BASE)/linux)

include mk/rules.mk
include lib/module.mk selftests/module.mk tests/module.mk
include $(filter-out lib/% selftests/% tests/%,$(wildcard */module.mk)) $(wildcard tools/*/module.mk)

.PHONY: programs host-programs install
programs: $(PROGRAMS)
	@:
host-programs: $(PROGRAMS) $(HOST_PROGRAMS)
	@:
install: $(INSTALLS) ## install the library and the tools under PREFIX
