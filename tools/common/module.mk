# SPDX-License-Identifier: GPL-2.0
# What the tools share. This file sorts ahead of theirs, so they can use its variables.
TOOL_SOURCES := $(wildcard tools/common/*.cpp)

$(B)/obj/tools/%.o: EXTRA_CPPFLAGS += -Itools

# $(call install-tool,NAME,FOLDER) installs NAME with FOLDER/NAME.1 and FOLDER/NAME.bash.
define install-tool
install -D -m 755 $(B)/bin/$1 "$(DESTDIR)$(PREFIX)/bin/$1"
install -D -m 644 $2/$1.1 "$(DESTDIR)$(PREFIX)/share/man/man1/$1.1"
install -D -m 644 $2/$1.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/$1"
endef
