# SPDX-License-Identifier: MIT
WHERE_module := guest
WHERE_module/no_zap_test := nozap
PACKAGES_module := liburing-dev

# The others speak the protocol themselves, and must have no heap but their own.
MODULE_MALLOC_TESTS := $(addprefix $(BUILD)/selftests/module/,idle_test lazy_release_test \
	library_test no_zap_test stress_test)
$(MODULE_MALLOC_TESTS): $(BUILD)/libkarena.so
$(MODULE_MALLOC_TESTS): private TEST_LDLIBS += $(LINK_KARENA)
$(BUILD)/selftests/module/arena_test: private TEST_LDLIBS += -luring
