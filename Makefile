# SPDX-License-Identifier: MIT
# `make` builds the library and the tool. Each part adds its own rules in a build.mk.

BUILD ?= build
# DEBUG=1 enables the assertions and the heap checker. That build has a directory of its own, so
# objects of the two never mix; a BUILD that ends in /debug is always that build.
DEBUG_BUILD := $(BUILD:%/debug=%)/debug
ifneq ($(filter 1,$(DEBUG))$(filter %/debug,$(BUILD)),)
override BUILD := $(DEBUG_BUILD)
KARENA_DEBUG := 1
else
KARENA_DEBUG := 0
endif
VERSION := $(shell sed -n 's/^\#define KARENA_VERSION "\(.*\)"/\1/p' include/karena/karena.h)

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
KARENA_CPPFLAGS := -D_GNU_SOURCE -DKARENA_DEBUG=$(KARENA_DEBUG) -Iinclude -Iinclude/uapi -Iuser
COMPILE_C = $(CHECK_CC)$(CC) -std=gnu23 $(WARNINGS) $(KARENA_CPPFLAGS) -MMD -MP $(CPPFLAGS) $(CFLAGS)
COMPILE_CXX = $(CHECK_CXX)$(CXX) -std=gnu++23 $(WARNINGS) $(KARENA_CPPFLAGS) -MMD -MP $(CPPFLAGS) \
	$(CXXFLAGS)

# `$(NEED) PACKAGE...` installs them, and what the build itself needs. A target that does so then
# builds in a second make, which uses every core unless the user has said how many.
NEED = $(NEED_GCC) && scripts/need $(shell cat scripts/build-packages)
JOBS_FLAG = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.DELETE_ON_ERROR:
.PHONY: all clean
all:

clean:
	rm -rf $(BUILD)

include scripts/toolchain.mk user/build.mk
include $(wildcard user/*/build.mk)
include kernel/build.mk selftests/build.mk packaging/build.mk scripts/lint.mk
-include $(shell find $(BUILD)/user $(BUILD)/selftests -name '*.d' 2>/dev/null)
