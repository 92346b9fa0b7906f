# SPDX-License-Identifier: MIT
# The debug modes against real programs and the sanitizers. docs/trials.md describes each target.

CHECKER_TRIALS := selftests/stress/checker

.PHONY: trial-check-programs trial-check-lsan trial-check-cost

# CHECKED_PROGRAMS=ruby narrows it, and CHECKED_GLIBC=new or CHECKED_GLIBC=machine.
CHECKED_GLIBC ?= machine new
trial-check-programs:
	@$(NEED) curl default-jdk-headless libpython3.11-testsuite nginx-light postgresql python3 ruby
	@command -v node >/dev/null || { $(NEED) nodejs; }
	@$(MAKE) -s $(JOBS_FLAG) all $(if $(filter new,$(CHECKED_GLIBC)),$(GLIBC_DIR)/version)
	$(if $(filter machine,$(CHECKED_GLIBC)),BUILD=$(BUILD) $(CHECKER_TRIALS)/programs.sh $(CHECKED_PROGRAMS))
	$(if $(filter new,$(CHECKED_GLIBC)),BUILD=$(BUILD) selftests/runner/with-glibc $(GLIBC_DIR) \
		$(CHECKER_TRIALS)/programs.sh $(CHECKED_PROGRAMS))

trial-check-lsan:
	@$(NEED) g++
	@$(MAKE) -s $(JOBS_FLAG) all $(TEST_LIB)
	BUILD=$(BUILD) $(CHECKER_TRIALS)/lsan.sh

trial-check-cost:
	@$(NEED) g++ libasan8 lua5.4 perl python3 sqlite3
	@$(MAKE) -s $(JOBS_FLAG) all
	$(CHECKER_TRIALS)/cost.py $(BUILD)/libkarena.so
