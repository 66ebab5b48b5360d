# SPDX-License-Identifier: GPL-2.0
RUN_FLAGS := --base $(BASE) --arch $(ARCH) --flavor $(FLAVOR)

.PHONY: shell image
shell: ## boot the guest and get a root shell
	@qemu/run
image: ## write a kernel and a self-contained initramfs, and print how to boot them
	@qemu/image
