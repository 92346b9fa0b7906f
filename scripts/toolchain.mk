# SPDX-License-Identifier: MIT
# The compiler's version check, and `make toolchain`, which fetches GCC 16 if the machine's is older.

# Every BUILD shares it. Tests and package builds call cc and cmake by name, hence PATH and not CC.
TOOLCHAIN_DIR ?= build/toolchain
TOOLCHAIN_BIN := $(abspath $(TOOLCHAIN_DIR))/bin
export PATH := $(TOOLCHAIN_BIN):$(subst $(TOOLCHAIN_BIN):,,$(PATH))
NEED_TOOL = scripts/need-tool $(TOOLCHAIN_DIR)
# Whoever sets CC has chosen a compiler.
NEED_GCC = $(if $(filter default,$(origin CC)),$(NEED_TOOL) gcc,true)

# These expand to nothing or stop make. Each runs once, at the first compilation, so targets that
# compile nothing work with any compiler. $(shell) does not see an exported PATH before make 4.4.
stop_on_message = $(if $(1),$(error $(1)))
check_compiler = $(call stop_on_message,$(shell PATH='$(PATH)' scripts/check-compiler $(1)))
CHECK_CC = $(eval CHECK_CC :=)$(call check_compiler,$(CC) $(CPPFLAGS))
CHECK_CXX = $(eval CHECK_CXX :=)$(call check_compiler,$(CXX) $(CPPFLAGS))

.PHONY: toolchain
toolchain:
	@$(NEED_GCC)
