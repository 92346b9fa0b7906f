# SPDX-License-Identifier: MIT
WHERE_gc := native
WHERE_gc/shrink_test := native guest
PACKAGES_gc := libgc-dev liburing-dev w3m

GC_TESTS := $(BUILD)/selftests/gc
TEST_PROGRAMS += $(addprefix $(GC_TESTS)/,holder.so counter.so example)

$(call tests_of,gc): $(BUILD)/libkarena.so
$(call tests_of,gc): private TEST_LDLIBS += $(LINK_KARENA)
$(GC_TESTS)/threads_test: private TEST_LDLIBS += -luring
$(addprefix $(GC_TESTS)/helpers/libgc_,call runtime user): private TEST_LDLIBS += -lgc
$(GC_TESTS)/helpers/static_user: $(BUILD)/libkarena.a
$(GC_TESTS)/helpers/static_user: private TEST_LDLIBS += -static $(BUILD)/libkarena.a

$(GC_TESTS)/%.so: selftests/gc/plugins/%.c
	@mkdir -p $(@D)
	$(COMPILE_C) $(LDFLAGS) -fPIC -shared -o $@ $<

$(GC_TESTS)/example: examples/collector.c $(BUILD)/libkarena-gc.so
	@mkdir -p $(@D)
	$(COMPILE_C) $(LDFLAGS) -o $@ $< -L$(BUILD) -lkarena-gc -Wl,-rpath,'$$ORIGIN/../..'
