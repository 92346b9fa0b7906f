# SPDX-License-Identifier: MIT
# Builds the kselftests. In each selftests/AREA/:
#
#   *_test.c, *_test.sh              one test program each
#   other *.c, *.cc                  code for the area's test programs (the harness is C only)
#   helpers/*.c                      programs that the tests start
#   Makefile, config, settings       make it a collection for the kernel's lib.mk: see collection.mk
#   build.mk (optional)              WHERE_AREA := native guest     where it runs (default: both)
#                                    WHERE_AREA/NAME_test := nozap  likewise for one program
#                                    PACKAGES_AREA := ...           what it needs from Debian
#                                    $(call tests_of,AREA): TEST_LDLIBS += $(LINK_KARENA)
#                                    TEST_PROGRAMS += ...           whatever else must be built
#
# TEST_CFLAGS and TEST_LDLIBS can be set for an area or for one program.

# The harness does not depend on how we build, so every BUILD shares it.
KSELFTEST_DIR ?= build/kselftest
HARNESS := $(KSELFTEST_DIR)/kselftest_harness.h
TEST_CPPFLAGS := -Iselftests -isystem $(KSELFTEST_DIR)
# Without -fno-builtin the compiler deletes the very calls under test.
TEST_CFLAGS := -fno-builtin -pthread
TEST_LDLIBS :=
LINK_KARENA = -L$(BUILD) -Wl,--no-as-needed -lkarena -Wl,-rpath,'$$ORIGIN/../..:$$ORIGIN/../../..'

TEST_SOURCES := $(sort $(wildcard selftests/*/*_test.c selftests/*/*_test.sh))
TEST_AREAS := $(sort $(patsubst selftests/%/,%,$(dir $(TEST_SOURCES))))
test_outputs = $(addprefix $(BUILD)/,$(basename $(1)))
test_objects = $(addsuffix .o,$(call test_outputs,$(1)))
tests_of = $(call test_outputs,$(wildcard selftests/$(1)/*_test.c))
helpers_of = $(call test_outputs,$(wildcard selftests/$(1)/helpers/*.c))
shared_sources_of = $(filter-out %_test.c,$(wildcard selftests/$(1)/*.c selftests/$(1)/*.cc))

C_TESTS := $(call test_outputs,$(filter %.c,$(TEST_SOURCES)))
COMPILED_AREAS := $(foreach area,$(TEST_AREAS),$(if $(call tests_of,$(area)),$(area)))
TEST_HELPERS := $(foreach area,$(TEST_AREAS),$(call helpers_of,$(area)))
SHARED_SOURCES := $(foreach area,lib $(COMPILED_AREAS),$(call shared_sources_of,$(area)))
TEST_LIB := $(BUILD)/selftests/lib/shared.a
TEST_PROGRAMS := $(C_TESTS) $(TEST_HELPERS)

$(HARNESS):
	scripts/fetch-harness $(@D)

$(KSELFTEST_DIR)/lib.mk: | $(HARNESS)
	test -e $@ || scripts/fetch-harness $(@D)

$(call test_objects,$(filter %.c,$(SHARED_SOURCES))): $(BUILD)/%.o: %.c | $(HARNESS)
	@mkdir -p $(@D)
	$(COMPILE_C) $(TEST_CPPFLAGS) $(TEST_CFLAGS) -c -o $@ $<

$(call test_objects,$(filter %.cc,$(SHARED_SOURCES))): $(BUILD)/%.o: %.cc
	@mkdir -p $(@D)
	$(COMPILE_CXX) $(TEST_CPPFLAGS) $(TEST_CFLAGS) -c -o $@ $<

define shared_archive
$(BUILD)/selftests/$(1)/shared.a: $(call test_objects,$(call shared_sources_of,$(1)))
	@mkdir -p $$(@D) && rm -f $$@
	$$(AR) rcs $$@ $$^
$(call tests_of,$(1)): $(BUILD)/selftests/$(1)/shared.a
endef
$(foreach area,lib $(COMPILED_AREAS),$(eval $(call shared_archive,$(area))))

$(C_TESTS) $(TEST_HELPERS): $(BUILD)/%: %.c $(TEST_LIB) | $(HARNESS)
	@mkdir -p $(@D)
	$(COMPILE_C) $(TEST_CPPFLAGS) $(TEST_CFLAGS) $(LDFLAGS) -o $@ $< \
		$(filter %/$(notdir $(@D))/shared.a,$^) $(TEST_LIB) $(TEST_LDLIBS)

include $(wildcard selftests/*/build.mk)

.PHONY: selftests
selftests: all $(TEST_PROGRAMS)

# TESTS=malloc, TESTS=malloc/api_test or a list of such narrows a run, and so does PLACES.
TESTS ?= $(TEST_AREAS)
ALL_PLACES := native guest nozap new-glibc debug-build
# With DEBUG=1, debug-build would repeat native.
PLACES ?= $(filter-out $(if $(filter 1,$(KARENA_DEBUG)),debug-build),$(ALL_PLACES))
GUESTS ?= 6.1 7.3
# These places repeat the native programs of some areas.
AREAS_new-glibc := malloc debug gc
AREAS_debug-build := malloc heap
# Like the harness, Debian's newest glibc is shared by every BUILD.
GLIBC_DIR ?= build/glibc

$(GLIBC_DIR)/version:
	scripts/fetch-glibc $(@D)

test_id = $(patsubst selftests/%,%,$(basename $(1)))
test_area = $(patsubst selftests/%/,%,$(dir $(1)))
declared_places = $(or $(WHERE_$(call test_id,$(1))),$(WHERE_$(call test_area,$(1))),native guest)
repeating_places = $(foreach place,$(ALL_PLACES),\
	$(if $(filter $(call test_area,$(1)),$(AREAS_$(place))),$(place)))
test_places = $(call declared_places,$(1)) \
	$(if $(filter native,$(call declared_places,$(1))),$(call repeating_places,$(1)))
test_program = $(if $(filter %.sh,$(1)),$(1),$(call test_outputs,$(1)))
tests_named = $(or $(filter $(addprefix selftests/$(1),/% .c .sh),$(TEST_SOURCES)),\
	$(error TESTS: there is no area or program '$(1)'))
packages_of = g++ $(foreach area,$(1),$(PACKAGES_$(area)))
built_for = $(filter $(foreach area,$(1),$(BUILD)/selftests/$(area)/%),$(TEST_PROGRAMS))
CHOSEN_TESTS = $(sort $(foreach name,$(TESTS),$(call tests_named,$(name))))
CHOSEN_AREAS = $(sort $(call test_area,$(CHOSEN_TESTS)))
sources_in = $(strip $(foreach test,$(CHOSEN_TESTS),\
	$(if $(filter $(1),$(filter $(PLACES),$(call test_places,$(test)))),$(test))))
tests_in = $(foreach test,$(call sources_in,$(1)),$(call test_program,$(test)))
DEBUG_BUILD_AREAS = $(sort $(call test_area,$(call sources_in,debug-build)))

# For selftests/collection.mk: the sources of the chosen tests that run in any of PLACES.
.PHONY: list-tests
list-tests:
	@echo $(notdir $(sort $(foreach place,$(PLACES),$(call sources_in,$(place)))))

.PHONY: kselftest-install test-dependencies
kselftest-install:
	@$(MAKE) -s $(JOBS_FLAG) -C selftests install BUILD=$(BUILD) \
		$(if $(INSTALL_PATH),INSTALL_PATH="$$(realpath -m '$(INSTALL_PATH)')")

test-dependencies:
	@$(NEED) procps python3 $(call packages_of,$(CHOSEN_AREAS))
	@$(if $(filter install,$(CHOSEN_AREAS)),$(NEED_TOOL) cmake)

.PHONY: test test-native test-programs
test-programs: all $(call built_for,$(CHOSEN_AREAS))

test-native: PLACES := native
test test-native: test-dependencies
	@$(MAKE) -s $(JOBS_FLAG) test-programs $(if $(call sources_in,new-glibc),$(GLIBC_DIR)/version)
	+@$(if $(DEBUG_BUILD_AREAS),$(MAKE) -s $(JOBS_FLAG) test-programs DEBUG=1 TESTS='$(DEBUG_BUILD_AREAS)')
	@selftests/runner/runner.py --build $(BUILD) --kernels $(GUESTS) $(if $(JOBS),--jobs $(JOBS)) \
		--glibc-directory $(GLIBC_DIR) --debug-directory $(DEBUG_BUILD) \
		$(foreach place,native guest nozap new-glibc,--$(place) $(call tests_in,$(place))) \
		--debug-build $(patsubst $(BUILD)/selftests/%,$(DEBUG_BUILD)/selftests/%,$(call tests_in,debug-build))
