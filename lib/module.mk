# SPDX-License-Identifier: MIT
LIB_OBJECTS := $(call objects,$(wildcard lib/*/*.cpp))
LIB_LDLIBS := -lpfm

$(LIB_OBJECTS): EXTRA_FLAGS += -fPIC

$(LIB_A): $(LIB_OBJECTS)
	$(call say,AR)
	$(Q)rm -f $@.tmp && $(AR) rcs $@.tmp $^ && mv $@.tmp $@

include mk/libperf.mk
