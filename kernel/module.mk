# SPDX-License-Identifier: GPL-2.0
.PHONY: tree patches apply check-exports
tree: ## print the path of a git tree with the series as commits
	@kernel/deps base && kernel/tree
patches: ## export that tree's commits to patches/, kernel/src/ and uapi/
	@kernel/export
apply: ## put the series on your own tree: make apply KSRC=DIR
	@kernel/apply
check-exports: ## check that the exported files match the series
	@kernel/export --check

$(KTREE)/Makefile:
	@kernel/deps base && kernel/tree >/dev/null

.PHONY: print-tree
print-tree: $(KTREE)/Makefile
	@echo $(KTREE)
