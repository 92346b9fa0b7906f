# SPDX-License-Identifier: GPL-2.0 OR MIT
# The module, for this machine's kernel and for the guests'. scripts/vm reads this file alone.

BUILD ?= build
KDIR ?= /lib/modules/$(shell uname -r)/build
# The guests' kernels depend on nothing in this tree, so every BUILD shares them.
KERNELS ?= build/kernels

ifndef TOOLCHAIN_BIN
include scripts/toolchain.mk
endif

PACKAGED_KERNELS := 6.1 6.12 7.3
# A suffix builds the module as for a kernel that lacks that feature.
GUEST_MODULES := $(foreach kernel,$(PACKAGED_KERNELS) debug,\
	$(kernel) $(addprefix $(kernel)-,no-arena no-zap no-arena-no-zap))
MODULE_SOURCES := Kbuild $(wildcard kernel/*.[ch]) include/uapi/linux/karena.h

# Kbuild chooses the compiler that the kernel expects, so the fetched GCC must not shadow it.
KBUILD_PATH = $(subst $(TOOLCHAIN_BIN):,,$(PATH))

# kbuild(directory, kernel's build directory, arguments)
# Kbuild writes beside the sources, so it is given a tree of links to them. The lock is for guests
# that start together. BTF would need pahole, and nothing uses the module's.
define kbuild
	mkdir -p $(1)
	PATH='$(KBUILD_PATH)' flock $(1) sh -c 'for file in $(MODULE_SOURCES); do \
			mkdir -p $(1)/$$(dirname $$file) && ln -sf "$$PWD/$$file" $(1)/$$file; \
		done && MAKEFLAGS= make -s -j$$(nproc) -C $(2) M=$(abspath $(1)) $(3) \
			CONFIG_DEBUG_INFO_BTF_MODULES= PAHOLE_VERSION=0 CONFIG_PAHOLE_VERSION=0 modules'
endef

guest_kernel = $(firstword $(subst -, ,$(1)))
guest_flags = KCFLAGS=-Werror W=1 $(if $(findstring no-arena,$(1)),KARENA_NO_ARENA=1) \
	$(if $(findstring no-zap,$(1)),KARENA_NO_ZAP=1) $(GUEST_CC)

.PHONY: module guest-modules debug-kernel sparse $(GUEST_MODULES:%=guest-%)

module:
	@test -d $(KDIR) || { echo "No kernel headers in $(KDIR): install them, or set KDIR." >&2; exit 1; }
	$(call kbuild,$(BUILD)/module/host,$(KDIR),KARENA_NO_ZAP=$(KARENA_NO_ZAP) KARENA_NO_ARENA=$(KARENA_NO_ARENA))
	cp $(BUILD)/module/host/karena.ko $(BUILD)/karena.ko

guest-modules: $(PACKAGED_KERNELS:%=guest-%)
debug-kernel: $(KERNELS)/debug/vmlinuz
$(GUEST_MODULES:%=guest-%): guest-%: $(BUILD)/module/%/karena.ko

# These kernels need GCC 14 or later, which Debian 12 lacks.
NEW_GCC_MODULES := $(patsubst %,$(BUILD)/module/%/karena.ko,$(filter 7.% debug%,$(GUEST_MODULES)))
$(NEW_GCC_MODULES): KBUILD_PATH = $(PATH)
$(NEW_GCC_MODULES): GUEST_CC := CC=gcc

$(foreach name,$(GUEST_MODULES),\
	$(eval $(BUILD)/module/$(name)/karena.ko: $(KERNELS)/$(call guest_kernel,$(name))/vmlinuz))
$(GUEST_MODULES:%=$(BUILD)/module/%/karena.ko): $(BUILD)/module/%/karena.ko: $(MODULE_SOURCES)
	$(if $(GUEST_CC),$(NEED_TOOL) gcc)
	$(call kbuild,$(@D),$(KERNELS)/$(call guest_kernel,$*)/build,$(call guest_flags,$*))
	touch $@

$(PACKAGED_KERNELS:%=$(KERNELS)/%/vmlinuz): $(KERNELS)/%/vmlinuz:
	mkdir -p $(@D)
	flock $(@D) sh -c 'test -e $@ || scripts/fetch-kernel $* $(@D)'

$(KERNELS)/debug/vmlinuz: kernel/debug.config
	mkdir -p $(@D)
	$(NEED_TOOL) gcc
	flock $(@D) scripts/debug-kernel $(@D)

# Debian 12's sparse cannot parse the headers of 7.3.
sparse: guest-6.1
	scripts/need sparse
	$(call kbuild,$(BUILD)/module/6.1,$(KERNELS)/6.1/build,$(call guest_flags,6.1) C=2 CF=-Wsparse-error)
