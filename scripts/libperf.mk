# SPDX-License-Identifier: GPL-2.0
# The kernel tree's libperf, built out of tree, to compare our counter reads with.
# A user adds $(LIBPERF_CPPFLAGS), and makes its object and its program depend on $(LIBPERF_A).
ifndef LIBPERF_A
# It comes from whichever base is built first, so that every base runs the same test binaries.
LIBPERF_A := $(B)/libperf/libperf.a
LIBPERF_CPPFLAGS := -isystem $(KTREE)/tools/lib/perf/include

# libperf's Makefile sets no optimisation of its own, so it gets ours. libapi joins the archive.
$(LIBPERF_A): | $(KTREE)/Makefile
	$(call say,MAKE)
	$(Q)rm -rf $(@D)/obj && mkdir $(@D)/obj
	$(Q)env -u MAKEFLAGS -u MAKEOVERRIDES -u CFLAGS -u LDFLAGS -u BASE make -s \
		-C $(KTREE)/tools/lib/perf OUTPUT=$(abspath $(@D))/obj/ ARCH=$(ARCH) CC='$(CC)' \
		$(if $(FOREIGN),CROSS_COMPILE=$(TRIPLET)-) EXTRA_CFLAGS='-O2 -Wno-error' \
		$(addprefix $(abspath $(@D))/obj/,libperf.a libapi.a) >&2
	$(Q)$(AR) rs $(@D)/obj/libperf.a $(@D)/obj/libapi-in.o && mv $(@D)/obj/libperf.a $@
endif
