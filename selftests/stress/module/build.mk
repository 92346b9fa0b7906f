# SPDX-License-Identifier: MIT
# The trials of the module. Each boots a guest of TRIAL_KERNEL, and a kernel report fails it.

TRIAL_KERNEL ?= debug
KERNEL_TRIALS := selftests faults reload fuzz crowd oom modes split

KERNEL_TRIAL_DIR := $(BUILD)/selftests/stress/module
KERNEL_TRIAL_PROGRAMS := $(call test_outputs,$(wildcard selftests/stress/module/*.c))
MODULE_TEST_LIB := $(BUILD)/selftests/module/shared.a
TRIAL_VM = BUILD=$(BUILD) TEST_GUEST=1 KARENA_OPTIONS=backend=device \
	scripts/vm --kernel $(TRIAL_KERNEL) --timeout 3600

$(KERNEL_TRIAL_PROGRAMS): $(BUILD)/%: %.c $(MODULE_TEST_LIB) $(TEST_LIB) | $(HARNESS)
	@mkdir -p $(@D)
	$(COMPILE_C) $(TEST_CPPFLAGS) $(TEST_CFLAGS) $(LDFLAGS) -o $@ $< $(MODULE_TEST_LIB) \
		$(TEST_LIB) $(TEST_LDLIBS)

# The others unload the module, which a heap of their own would prevent.
KERNEL_TRIALS_ON_MALLOC := $(addprefix $(KERNEL_TRIAL_DIR)/,cost fuzz many_processes oom)
$(KERNEL_TRIALS_ON_MALLOC): $(BUILD)/libkarena.so
$(KERNEL_TRIALS_ON_MALLOC): private TEST_LDLIBS += $(LINK_KARENA)

.PHONY: trials-kernel $(KERNEL_TRIALS:%=trial-%) trial-cost
trials-kernel: $(KERNEL_TRIALS:%=trial-%)

# TESTS narrows it, as for `make test`. That runner's time limits are too short for this kernel.
trial-selftests: test-programs
	$(TRIAL_VM) -- sh -c 'for test; do $$test || [ $$? -eq 4 ] || status=1; done; exit $${status-0}' sh \
		$(call tests_in,guest)

trial-cost trial-split: TRIAL_KERNEL = 7.3
trial-oom: TRIAL_VM += --memory 384M
trial-cost trial-faults trial-reload trial-fuzz trial-oom: trial-%: $(KERNEL_TRIAL_DIR)/%
	$(TRIAL_VM) -- $<

trial-crowd: $(KERNEL_TRIAL_DIR)/many_processes
	$(TRIAL_VM) -- $<

trial-split: $(BUILD)/selftests/module/huge_test
	TEST_ROUNDS=$${TEST_ROUNDS:-10000} $(TRIAL_VM) -- $< -t a_race_for_the_page_lock_leaks_no_huge_page

trial-modes: $(BUILD)/selftests/module/stress_test
	$(TRIAL_VM) --swap 1G -- selftests/stress/module/modes $<
