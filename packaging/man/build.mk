# SPDX-License-Identifier: MIT
# The man pages. kernel-doc sets those of the C headers from their comments. lowdown sets the others
# from Markdown, which includes docs/ and the tool's help, so that no reference is written twice.

MAN := $(STAGE)/man
MAN_SECTIONS := 1 3 4 7
MAN_SCRIPTS := $(addprefix packaging/man/,compose docs.awk)
MAN_PACKAGES := linux-kbuild-6.1 lowdown perl
MAN_DATE = $(shell date -uI -d "$$(sed -n '/^ -- /{s/.*>  //p;q}' debian/changelog)")
# The shell looks for it, since make may have read the directory before the package was installed.
KERNEL_DOC ?= $(firstword $(shell ls /usr/lib/linux-kbuild-*/scripts/kernel-doc \
	/usr/src/*/scripts/kernel-doc 2>/dev/null) kernel-doc)

# <karena/heap.h> is karena-heap(3), and each of its calls is a link to that page.
# <karena/karena.h> is karena(3).
C_HEADERS := $(filter %.h,$(PUBLIC_HEADERS))
page_of = $(subst karena-karena,karena,$(patsubst include/karena/%.h,karena-%.3,$(1)))
# Other names, such as free_sized, have pages in other packages.
calls_of = $(shell sed -n 's/^\.SH \(karena_\)/\1/p' $(MAN)/$(call page_of,$(1)))

HEADER_PAGES := $(addprefix $(MAN)/,$(call page_of,$(C_HEADERS)))
MARKDOWN_PAGES := $(patsubst packaging/man/%.md,$(MAN)/%,$(wildcard packaging/man/*.md))
MAN_PAGES := $(HEADER_PAGES) $(MARKDOWN_PAGES)

$(foreach header,$(C_HEADERS),$(eval $(MAN)/$(call page_of,$(header)): $(header)))

# An undescribed parameter or member is an error.
$(HEADER_PAGES): packaging/man/join-pages | $(MAN) man-packages
	@rm -f $@ $@.in
	$(KERNEL_DOC) -Werror -man $(filter %.h,$^) >$@.in
	$< $(basename $(@F)) karena/$(notdir $(filter %.h,$^)) $(MAN_DATE) $(VERSION) <$@.in >$@

$(MAN)/karena-cxx.3.md: packaging/man/karena-cxx.3.md
$(MAN)/karena.1.md: packaging/man/karena.1.md $(BUILD)/karena docs/tool.md docs/reports.md
$(MAN)/karena.4.md: packaging/man/karena.4.md docs/module.md include/uapi/linux/karena.h
$(MAN)/karena.7.md: packaging/man/karena.7.md $(patsubst %,docs/%.md,malloc options debugging profiling integration)

$(MARKDOWN_PAGES:=.md): $(MAN_SCRIPTS) | $(MAN) man-packages
	@rm -f $@ $(@:.md=)
	packaging/man/compose $(basename $(@F)) $(filter-out $(MAN_SCRIPTS),$^) >$@

$(MARKDOWN_PAGES): %: %.md
	lowdown -s -t man --nroff-nolinks --out-no-smarty --parse-no-autolink --parse-no-super \
		--parse-no-intraemph --parse-no-metadata -m source='karena $(VERSION)' \
		-m title=$(basename $(@F)) -m section=$(subst .,,$(suffix $@)) \
		-m date=$(MAN_DATE) -o $@ $<

.PHONY: man man-packages
man: $(MAN_PAGES)
man-packages:
	@{ command -v lowdown && command -v $(KERNEL_DOC); } >/dev/null || scripts/need $(MAN_PACKAGES)
