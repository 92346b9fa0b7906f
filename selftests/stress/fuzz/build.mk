# SPDX-License-Identifier: MIT
# `make fuzz` runs each parser under libFuzzer, AddressSanitizer and UBSan for FUZZ_SECONDS.
# `make fuzz-trace` and the like run one. Inputs that fail are left in $(FUZZ).

FUZZ := $(BUILD)/selftests/stress/fuzz
FUZZ_SECONDS ?= 20
FUZZERS := options trace profile
FUZZ_SANITIZERS := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_READER := selftests/stress/fuzz/report.c user/base/map.c $(wildcard user/cli/report/*.c) \
	$(addprefix user/cli/,command.c input.c json.c table.c text.c trace.c) $(PPROF_CODE).c

$(FUZZ)/options: user/base/options.c user/base/parse.c user/base/report.c
$(FUZZ)/trace $(FUZZ)/profile: $(FUZZ_READER) $(wildcard user/cli/*.h user/cli/report/*.h)
$(FUZZERS:%=$(FUZZ)/%): $(FUZZ)/%: selftests/stress/fuzz/%.c $(wildcard user/base/*.h) | fuzz-packages
	@mkdir -p $(@D)
	clang-22 -std=gnu23 -O1 -g $(WARNINGS) $(KARENA_CPPFLAGS) -Iselftests $(FUZZ_SANITIZERS) \
		$(CLI_CPPFLAGS) -o $@ $(filter %.c,$^) $(REPORT_LDLIBS)

FUZZ_SEEDS_options := selftests/stress/fuzz/options.seeds
FUZZ_SEEDS_trace := $(wildcard selftests/profile/samples/*.trace)
FUZZ_SEEDS_profile := $(wildcard selftests/profile/samples/*.pprof)

.PHONY: fuzz fuzz-packages $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%)

fuzz-packages:
	@$(NEED) clang-22 libclang-rt-22-dev

$(FUZZERS:%=fuzz-%): fuzz-%: $(FUZZ)/%
	@mkdir -p $<-corpus && cp $(FUZZ_SEEDS_$*) $<-corpus
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=5 -close_fd_mask=3 -verbosity=0 \
		-print_funcs=0 -print_final_stats=1 -artifact_prefix=$<- $<-corpus
