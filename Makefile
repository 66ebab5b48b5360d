# SPDX-License-Identifier: GPL-2.0
MAKEFLAGS += --no-builtin-rules --no-print-directory
SHELL := bash
.DEFAULT_GOAL := help

BASE ?= 6.12
FLAVOR ?= release
JOBS ?= $(shell nproc)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/perf-markers
# KWORK holds what is built from the kernel tree KTREE.
KWORK := $(CACHE)/$(BASE)
KTREE := $(KWORK)/linux
ifdef KSRC
paths := $(shell KSRC='$(KSRC)'; . scripts/common.sh; echo "$$BASE $$WORK $$TREE")
$(if $(paths),,$(error cannot use KSRC=$(KSRC)))
override BASE := $(word 1,$(paths))
KWORK := $(word 2,$(paths))
KTREE := $(word 3,$(paths))
endif

include scripts/rules.mk
first := qemu/module.mk lib/module.mk tools/common/module.mk selftests/module.mk
include $(first) $(filter-out $(first),$(wildcard */module.mk tools/*/module.mk selftests/*/module.mk))
include scripts/lint.mk

.PHONY: test test-all programs host-programs install clean help
test: ## build, boot and run the tests; T=pattern picks some
	@set -f; selftests/run $(T)
test-all: ## the same on both bases: x86-64, arm64 and the debug flavor
	@set -f; selftests/run-all $(T)

programs: $(PROGRAMS) ## build the library, the tools, the selftests and the benchmarks
	@:
host-programs: $(PROGRAMS) $(HOST_PROGRAMS)
	@:
install: $(INSTALLS) ## install the library and the tools under PREFIX
clean: ## delete build/; kernel trees and objects stay in the cache
	rm -rf build

help: ## show this
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 20
	@echo
	@echo 'Choices: BASE=6.12|7.3 ARCH=x86_64|arm64 FLAVOR=release|debug KSRC=DIR NO_INSTALL=1 JOBS=N'
	@echo 'Cache:   $(CACHE)'
