# SPDX-License-Identifier: GPL-2.0

$(B)/obj/examples/decoder/%.o: EXTRA_FLAGS += -fPIC
$(B)/lib/request-decoder.so: $(call objects,examples/decoder/request.c)
	$(call say,LD)
	$(Q)$(CC) -shared $(ALL_LDFLAGS) $^ $(finish)
PROGRAMS += $(B)/lib/request-decoder.so
