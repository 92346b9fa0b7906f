# SPDX-License-Identifier: MIT
WHERE_heap := native
WHERE_heap/pages_test := native guest
WHERE_heap/realtime_test := native guest
WHERE_heap/io_test := native guest
PACKAGES_heap := liburing-dev pkgconf

$(call tests_of,heap): $(BUILD)/libkarena.so
$(call tests_of,heap): private TEST_LDLIBS += $(LINK_KARENA)
$(BUILD)/selftests/heap/io_test: private TEST_LDLIBS += -luring
# Binding a call at its first use writes to the program's own memory.
$(BUILD)/selftests/heap/realtime_test: private TEST_LDLIBS += -Wl,-z,now
