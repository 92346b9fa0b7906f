# SPDX-License-Identifier: MIT
# For selftests/Makefile and the collections: where the top-level Makefile builds, and how to call it.

TOP := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))..)
from_top = $(if $(filter /%,$(1)),$(1),$(TOP)/$(1))

BUILD ?= $(if $(OUTPUT),$(abspath $(OUTPUT))/build,build)
BUILD_DIR := $(call from_top,$(BUILD))
TOP_MAKE := $(MAKE) -s --no-print-directory -C $(TOP) BUILD=$(BUILD)
KSELFTEST_DIR ?= build/kselftest
LIB_MK := $(call from_top,$(KSELFTEST_DIR))/lib.mk

.DEFAULT_GOAL := all

$(LIB_MK):
	+@$(TOP_MAKE) $(KSELFTEST_DIR)/lib.mk
