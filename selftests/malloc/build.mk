# SPDX-License-Identifier: MIT
PACKAGES_malloc := binutils liburing-dev
WHERE_malloc/machine_test := guest
WHERE_malloc/interface_test := native
WHERE_malloc/glibc_version_test := new-glibc
WHERE_malloc/background_auto_test := native
WHERE_malloc/confinement_test := native
WHERE_malloc/fork_locks_test := native
WHERE_malloc/cgroup_limit_test := native
WHERE_malloc/settings_test := native
WHERE_malloc/dirty_limit_test := native
WHERE_malloc/mallctl_test := native
WHERE_malloc/heap_check_test := $(if $(filter 1,$(KARENA_DEBUG)),native,debug-build)

MALLOC_TESTS := $(BUILD)/selftests/malloc

$(call tests_of,malloc): private TEST_LDLIBS += $(LINK_KARENA)
$(call tests_of,malloc): | $(BUILD)/libkarena.so
$(MALLOC_TESTS)/cxx_test: private TEST_LDLIBS += -lstdc++
$(MALLOC_TESTS)/kernel_use_test: private TEST_LDLIBS += -luring

$(MALLOC_TESTS)/helpers/static: private TEST_LDLIBS += -static $(BUILD)/libkarena.a
$(MALLOC_TESTS)/helpers/static: $(BUILD)/libkarena.a

# options.c is hidden in the library, so this test links its own copy.
$(MALLOC_TESTS)/tunables_test: private TEST_LDLIBS += $(addprefix $(BUILD)/user/base/,options.o parse.o report.o)
$(MALLOC_TESTS)/tunables_test: $(addprefix $(BUILD)/user/base/,options.o parse.o report.o)

# These two link parts of the library, and not the library.
$(MALLOC_TESTS)/cgroup_limit_test: private TEST_LDLIBS := $(BUILD)/user/base/cgroup.o
$(MALLOC_TESTS)/cgroup_limit_test: $(BUILD)/user/base/cgroup.o
$(MALLOC_TESTS)/heap_check_test: private TEST_LDLIBS := $(call objects_of,base arena core)
$(MALLOC_TESTS)/heap_check_test: private TEST_CFLAGS += -fno-strict-aliasing
$(MALLOC_TESTS)/heap_check_test: $(call objects_of,base arena core)

MALLOC_PLUGINS := $(MALLOC_TESTS)/plugins
NEW_PLUGINS := $(patsubst %,$(MALLOC_PLUGINS)/new_%.so,shared static static_aligned)
C_PLUGINS := $(patsubst %,$(MALLOC_PLUGINS)/%.so,early_atfork early_malloc free_strdup)
TEST_PROGRAMS += $(NEW_PLUGINS) $(C_PLUGINS)

$(MALLOC_PLUGINS)/new_static.so: private PLUGIN_FLAGS := -static-libstdc++
$(MALLOC_PLUGINS)/new_static_aligned.so: private PLUGIN_FLAGS := -static-libstdc++ -static-libgcc -DALIGNED_ONLY
$(MALLOC_PLUGINS)/free_strdup.so: private PLUGIN_FLAGS = $(LINK_KARENA)
$(MALLOC_PLUGINS)/free_strdup.so: | $(BUILD)/libkarena.so
$(MALLOC_PLUGINS)/early_%.so: private PLUGIN_FLAGS := -Wl,-z,initfirst

$(NEW_PLUGINS): selftests/malloc/plugins/failing_new.cc
	@mkdir -p $(@D)
	$(COMPILE_CXX) $(TEST_CPPFLAGS) $(TEST_CFLAGS) -shared -fPIC $(LDFLAGS) -o $@ $< $(PLUGIN_FLAGS)

$(C_PLUGINS): $(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(TEST_CFLAGS) -shared -fPIC $(LDFLAGS) -o $@ $< $(PLUGIN_FLAGS)

$(MALLOC_TESTS)/fork_locks_test: $(MALLOC_PLUGINS)/early_atfork.so
$(MALLOC_TESTS)/fork_locks_test: private TEST_LDLIBS += -L$(MALLOC_PLUGINS) -l:early_atfork.so -Wl,-rpath,'$$ORIGIN/plugins'
