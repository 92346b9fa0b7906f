# SPDX-License-Identifier: MIT

WHERE_debug := native
PACKAGES_debug := g++ redis-server sqlite3 valgrind

# Optimised and without frame pointers, as programs are shipped; but each call keeps its frame.
$(call helpers_of,debug): TEST_CFLAGS += -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-icf

$(addprefix $(BUILD)/selftests/debug/helpers/,heap_mistakes holders in_heap walker): TEST_LDLIBS += $(LINK_KARENA)
$(addprefix $(BUILD)/selftests/debug/helpers/,heap_mistakes holders in_heap walker): $(BUILD)/libkarena.so
