# SPDX-License-Identifier: GPL-2.0
RUN_FLAGS := --base $(BASE) --arch $(ARCH) --flavor $(FLAVOR)
# kmemleak takes more than half of a debug kernel's time, so a long run may do without it.
LEAK_FLAGS := $(if $(filter no,$(LEAKS)),--append kmemleak=off)

.PHONY: shell image
shell: ## boot the guest and get a root shell
	@qemu/run
image: ## write a kernel and a self-contained initramfs, and print how to boot them
	@qemu/image
