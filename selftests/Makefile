# SPDX-License-Identifier: MIT
# The targets of the kernel's tools/testing/selftests/Makefile: all, run_tests, install and clean,
# with TARGETS, SKIP_TARGETS, OUTPUT (or O) and INSTALL_PATH. `make test` also boots the guests.

OUTPUT ?= $(O)
include paths.mk

# The other collections need the source tree.
INSTALLABLE_TARGETS := gc heap malloc module programs tool
TARGETS ?= $(patsubst %/Makefile,%,$(wildcard */Makefile))
COLLECTIONS := $(filter-out $(SKIP_TARGETS),$(TARGETS))

# The install directory is both source tree and build directory to the tests, so they keep their
# paths under selftests/. The variable goes through the environment, since it may contain spaces.
INSTALL_PATH ?= $(BUILD_DIR)/kselftest_install
export TO := $(INSTALL_PATH)

# for_each(collections, arguments)
for_each = for name in $(1); do \
		$(MAKE) -s --no-print-directory -C $$name BUILD=$(BUILD) \
			OUTPUT=$(if $(OUTPUT),$(abspath $(OUTPUT))/$$name) $(2) || exit; \
	done

.PHONY: all run_tests install clean
all run_tests clean: $(LIB_MK)
	+@$(call for_each,$(COLLECTIONS),$@)

install: COLLECTIONS := $(filter $(INSTALLABLE_TARGETS),$(COLLECTIONS))
install: $(LIB_MK)
	@$(TOP)/scripts/need rsync
	@mkdir -p "$$TO/selftests/lib"
	+@TO=$$(realpath "$$TO") && $(call for_each,$(COLLECTIONS),install INSTALL_PATH="'$$TO/selftests/$$name'")
	+@$(call for_each,$(COLLECTIONS),emit_tests COLLECTION=selftests/$$name) >"$$TO/kselftest-list.txt"
	@rsync -a $(addprefix $(<D)/,run_kselftest.sh kselftest) $(BUILD_DIR)/karena $(BUILD_DIR)/lib*.so* "$$TO"
	@cp lib/tap.sh "$$TO/selftests/lib"
	@ln -sfn . "$$TO/build"
	@echo "Installed; as root, with the module loaded, run $$TO/run_kselftest.sh"
