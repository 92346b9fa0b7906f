# SPDX-License-Identifier: MIT
# What the Makefile of each collection has before it includes the kernel's lib.mk. The programs link
# against the library, so the top-level Makefile compiles them, in BUILD/selftests/COLLECTION. Any
# other OUTPUT gets symbolic links to them.

include $(dir $(lastword $(MAKEFILE_LIST)))paths.mk

COLLECTION_NAME := $(notdir $(CURDIR))
PROGRAM_DIR := $(BUILD_DIR)/selftests/$(COLLECTION_NAME)
override OUTPUT := $(abspath $(or $(OUTPUT),$(PROGRAM_DIR)))

# A native test may need the source tree, or a machine without the module.
TEST_PLACES := guest $(if $(wildcard /dev/karena)$(filter install emit_tests,$(MAKECMDGOALS)),,native)
TEST_SOURCES := $(shell MAKEFLAGS= $(TOP_MAKE) list-tests TESTS=$(COLLECTION_NAME) PLACES='$(TEST_PLACES)')
TEST_GEN_PROGS := $(basename $(filter %.c,$(TEST_SOURCES)))
TEST_PROGS := $(filter %.sh,$(TEST_SOURCES))
TEST_GEN_FILES += $(wildcard helpers)
TEST_FILES := $(filter-out %.c %.cc %.h %.mk %_test.sh,$(wildcard *.*))
OVERRIDE_TARGETS := 1

.PHONY: all programs
all: programs

programs:
	+@$(TOP_MAKE) test-dependencies TESTS=$(COLLECTION_NAME)
	+@$(TOP_MAKE) test-programs TESTS=$(COLLECTION_NAME)

$(addprefix $(OUTPUT)/,$(TEST_GEN_PROGS) $(TEST_GEN_FILES)): programs
ifneq ($(OUTPUT),$(PROGRAM_DIR))
	@mkdir -p $(@D) && ln -sfn $(PROGRAM_DIR)/$(@F) $@
endif

# The kernel's runner finds `settings`, and names a test, by the path from lib.mk's directory. This
# replaces lib.mk's RUN_TESTS, and enters the collection through a symbolic link there.
override define RUN_TESTS
	ln -sfn $(CURDIR) $(selfdir)/$(COLLECTION_NAME) && cd $(selfdir)/$(COLLECTION_NAME) && \
	BASE_DIR=$(selfdir) && . $(selfdir)/kselftest/runner.sh && per_test_logging=$(summary) && \
	export BUILD=$(BUILD_DIR) && run_many $(1)
endef
