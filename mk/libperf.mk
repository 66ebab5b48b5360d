# SPDX-License-Identifier: GPL-2.0
# The kernel tree's libperf, built out of tree, to compare our counter reads with.
# A user adds $(LIBPERF_CPPFLAGS), and makes its object and its program depend on $(LIBPERF_A).
ifndef LIBPERF_A
LIBPERF_DIR := $(B)/libperf/$(notdir $(KWORK))
LIBPERF_A := $(LIBPERF_DIR)/libperf.a
LIBPERF_CPPFLAGS := -isystem $(KTREE)/tools/lib/perf/include

# libperf's Makefile sets no optimisation of its own, so it gets ours. It needs one file of libapi
# (fdarray), and that is compiled here: all of libapi would take longer than libperf does.
$(LIBPERF_A): $(wildcard $(KTREE)/tools/lib/perf/*.c) | $(KTREE)/Makefile
	$(call say,MAKE)
	$(Q)rm -rf $(@D)/obj && mkdir $(@D)/obj
	$(Q)env -u MAKEFLAGS -u MAKEOVERRIDES -u CFLAGS -u LDFLAGS -u BASE make -s \
		-C $(KTREE)/tools/lib/perf OUTPUT=$(abspath $(@D))/obj/ ARCH=$(ARCH) CC='$(CC)' \
		$(if $(FOREIGN),CROSS_COMPILE=$(TRIPLET)-) EXTRA_CFLAGS='-O2 -Wno-error' \
		$(abspath $(@D))/obj/libperf.a >&2
	$(Q)$(CC) -O2 -fPIC -I$(KTREE)/tools/include -c $(KTREE)/tools/lib/api/fd/array.c \
		-o $(@D)/obj/fdarray.o
	$(Q)$(AR) rs $(@D)/obj/libperf.a $(@D)/obj/fdarray.o && mv $(@D)/obj/libperf.a $@
endif
