# SPDX-License-Identifier: MIT
# The profiler on real programs. docs/trials.md says what it proves.

PROFILER_STALL := $(BUILD)/selftests/stress/profiler/stall

$(PROFILER_STALL): selftests/stress/profiler/stall.c
	@mkdir -p $(@D)
	$(COMPILE_C) -fno-builtin -o $@ $<

.PHONY: trial-profiler
trial-profiler:
	@$(NEED) golang-1.19-go nginx-light
	@$(MAKE) -s $(JOBS_FLAG) all $(PROFILER_STALL)
	BUILD=$(BUILD) selftests/stress/profiler/programs.sh
