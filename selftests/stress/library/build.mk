# SPDX-License-Identifier: MIT
# The library's long trials, outside `make test`. docs/trials.md gives their results.

LIBRARY_TRIALS := selftests/stress/library
LIBRARY_TRIALS_OUT := $(BUILD)/$(LIBRARY_TRIALS)
ON_KARENA = env LD_PRELOAD=$(abspath $(BUILD)/libkarena.so)
SOAK_SECONDS ?= 3600

.PHONY: trial-model trial-races trial-ubsan trial-clang trial-arm64 trial-cpython trial-stress-ng \
	trial-soak

trial-model:
	@$(NEED) spin
	$(LIBRARY_TRIALS)/model-check $(LIBRARY_TRIALS_OUT)/spin

# Without llvm-22's symbolizer, no suppression matches.
trial-races:
	@$(NEED) clang-22 libclang-rt-22-dev llvm-22
	@mkdir -p $(LIBRARY_TRIALS_OUT)
	clang-22 -std=gnu23 -g -O1 -fsanitize=thread -fno-strict-aliasing $(WARNINGS) $(KARENA_CPPFLAGS) \
		-Wl,--wrap=mmap,--wrap=munmap -Wno-bitwise-instead-of-logical \
		-Iselftests -o $(LIBRARY_TRIALS_OUT)/races $(LIBRARY_TRIALS)/races.c \
		$(wildcard user/base/*.c user/arena/*.c user/core/*.c user/reclaimer/*.c)
	for options in delay=1s delay=8ms,background=1 delay=0,background=1,cache=0; do \
		KARENA_OPTIONS=$$options TSAN_OPTIONS=suppressions=$(LIBRARY_TRIALS)/races.supp \
			$(LIBRARY_TRIALS_OUT)/races || exit; \
	done

# UBSan's runtime allocates, so a finding traps instead.
trial-ubsan:
	$(MAKE) test-native BUILD=$(BUILD)/ubsan TESTS='malloc heap gc' \
		LIB_SANITIZE='-fsanitize=undefined -fsanitize-undefined-trap-on-error'

# The kernel's harness has unused parameters, which clang reports even in a system header's macros.
trial-clang:
	@$(NEED) clang-22
	$(MAKE) test-native BUILD=$(BUILD)/clang CC=clang-22 TESTS='malloc heap gc' \
		CFLAGS='$(CFLAGS) -Wno-unused-parameter'

ARM64_PAGE_BYTES ?= 4096 16384 65536
ARM64_ROOT = $(abspath $(BUILD))/arm64/root
ARM64 := aarch64-linux-gnu

# Debian 12's cross GCC is too old to compile karena, and supplies only the libraries and binutils.
trial-arm64: | $(BUILD)/arm64/root/usr
	@$(NEED) clang-22 g++-$(ARM64) procps python3 qemu-user
	$(MAKE) -s -k -O $(JOBS_FLAG) $(addprefix emulated-,$(ARM64_PAGE_BYTES)) EMULATED=1 \
		BUILD=$(BUILD)/arm64 CC='clang-22 --target=$(ARM64)' CXX='clang++-22 --target=$(ARM64)' \
		CFLAGS='$(CFLAGS) -Wno-unused-parameter' \
		AR=$(ARM64)-ar OBJCOPY=$(ARM64)-objcopy \
		CPPFLAGS='-isystem $(ARM64_ROOT)/usr/include -isystem $(ARM64_ROOT)/usr/include/$(ARM64)' \
		LDFLAGS=-L$(ARM64_ROOT)/usr/lib/$(ARM64)

$(BUILD)/arm64/root/usr:
	$(LIBRARY_TRIALS)/fetch-arm64 $(@D) libdw-dev libelf-dev liburing-dev

# The make that trial-arm64 starts. It runs the C tests that need no guest.
ifdef EMULATED
EMULATED_TESTS := $(filter-out %/machine_test %/glibc_version_test,\
	$(foreach area,malloc heap gc,$(call tests_of,$(area))))

$(EMULATED_TESTS): $(LIBRARY_TRIALS)/qemu-user.c
$(EMULATED_TESTS): private TEST_CFLAGS += -include $(LIBRARY_TRIALS)/qemu-user.c \
	-DTEST_SOURCE='"$(<:selftests/%=%)"' -Wl,--wrap=main,--wrap=run_function

EMULATED_RUNS := $(addprefix emulated-,$(ARM64_PAGE_BYTES))
.PHONY: emulated-programs $(EMULATED_RUNS)
emulated-programs: $(EMULATED_TESTS) $(BUILD)/selftests/gc/holder.so
	$(MAKE) $(filter-out $(C_TESTS),$(call built_for,malloc))

$(EMULATED_RUNS): emulated-%: emulated-programs
	@echo 'arm64 with pages of $* bytes'; $(LIBRARY_TRIALS)/on-arm64 $* \
		selftests/runner/runner.py --build $(BUILD)/$* --native $(abspath $(EMULATED_TESTS))
endif

trial-cpython:
	@$(NEED) python3 libpython3.11-testsuite
	@$(MAKE) -s $(JOBS_FLAG) all
	$(ON_KARENA) PYTHONMALLOC=malloc /usr/bin/python3 -m test -j0 \
		--fromfile $(abspath $(LIBRARY_TRIALS)/cpython-tests)

trial-stress-ng:
	@$(NEED) stress-ng
	@$(MAKE) -s $(JOBS_FLAG) all
	for flags in '--malloc 2' '--malloc 2 --malloc-pthreads 4 --malloc-touch' \
		'--malloc 2 --malloc-bytes 64M --malloc-max 32 --malloc-zerofree' \
		'--bigheap 1 --bigheap-ops 20000'; do \
		$(ON_KARENA) stress-ng $$flags --verify --timeout 8 --temp-path $(BUILD) || exit; \
	done

$(LIBRARY_TRIALS_OUT)/soak: $(LIBRARY_TRIALS)/soak.c $(BUILD)/selftests/malloc/shared.a $(TEST_LIB) \
		| $(BUILD)/libkarena.so
	@mkdir -p $(@D)
	$(COMPILE_C) $(TEST_CPPFLAGS) $(TEST_CFLAGS) $(LDFLAGS) -o $@ $(filter %.c %.a,$^) $(LINK_KARENA)

trial-soak:
	@$(NEED) g++
	@$(MAKE) -s $(JOBS_FLAG) $(LIBRARY_TRIALS_OUT)/soak
	$(LIBRARY_TRIALS_OUT)/soak $(SOAK_SECONDS)
