# SPDX-License-Identifier: MIT
PACKAGES_tool := jq kmod tmux
WHERE_tool := guest
WHERE_tool/usage_test := native
WHERE_tool/run_test := native
WHERE_tool/inspect_test := native
WHERE_tool/watchdog_test := native
WHERE_tool/status_test := native guest nozap

$(BUILD)/selftests/tool/helpers/static: private TEST_LDLIBS += -static
$(BUILD)/selftests/tool/helpers/subject: private TEST_LDLIBS += $(LINK_KARENA)
$(BUILD)/selftests/tool/helpers/subject: | $(BUILD)/libkarena.so

TEST_PROGRAMS += $(BUILD)/selftests/tool/helpers/static_holder
$(BUILD)/selftests/tool/helpers/static_holder: selftests/tool/helpers/holder.c $(TEST_LIB) $(BUILD)/libkarena.a
	@mkdir -p $(@D)
	$(COMPILE_C) $(TEST_CPPFLAGS) $(TEST_CFLAGS) $(LDFLAGS) -static -Wl,--gc-sections -o $@ $(filter %.c %.a,$^)

WATCHDOG_OBJECTS := $(addprefix $(BUILD)/user/cli/,watchdog.o command.o text.o)
$(BUILD)/selftests/tool/watchdog_test: private TEST_LDLIBS += $(WATCHDOG_OBJECTS) $(CLI_LDLIBS)
$(BUILD)/selftests/tool/watchdog_test: $(WATCHDOG_OBJECTS)
