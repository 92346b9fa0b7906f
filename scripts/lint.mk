# SPDX-License-Identifier: MIT
# `make lint` runs every linter; `make lint-tidy` and the like run one. `make format` mends layout.

LINT_PACKAGES := clang-format-22 clang-tidy-22 g++ libgc-dev libmimalloc-dev liburing-dev mypy \
	perl shellcheck sparse xz-utils
LINT_FILES = $(shell find $(wildcard .ci docs examples include kernel packaging scripts selftests user) \
	-type f -not -path '*/__pycache__/*')
LINT_C = $(filter %.c %.cc %.h %.hpp,$(LINT_FILES))
LINT_SHELL = $(sort $(filter %.sh %.bash,$(LINT_FILES)) \
	$(shell awk 'FNR == 1 && /^\#!.*sh$$/ { print FILENAME } { nextfile }' $(LINT_FILES)))
# The directories whose #include lines must follow the layers in scripts/check-layers.py.
LAYERED_DIRECTORIES = $(wildcard user/*/)

# clang-tidy leaves a stamp for each file, and so runs in parallel and only on what has changed.
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out kernel/% %.h %.hpp,$(LINT_C)))
# KARENA_DEBUG=1: the checker is linted too, and the analyzer learns from the assertions.
TIDY_FLAGS = -Wall -Wextra $(KARENA_CPPFLAGS) -UKARENA_DEBUG -DKARENA_DEBUG=1 $(TEST_CPPFLAGS) \
	$(CLI_CPPFLAGS)

.PHONY: lint lint-format lint-layers lint-tidy lint-shell lint-python lint-kernel checkpatch format
lint:
	@$(NEED) $(LINT_PACKAGES)
	@$(MAKE) -s -k -O $(JOBS_FLAG) lint-format lint-layers lint-shell lint-python lint-kernel lint-tidy

format:
	@scripts/need clang-format-22
	clang-format-22 -i $(LINT_C)

lint-format:
	clang-format-22 --dry-run -Werror $(LINT_C)

lint-layers:
	scripts/check-layers.py $(LAYERED_DIRECTORIES)

lint-shell:
	shellcheck -x $(LINT_SHELL)

lint-python:
	mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy $(filter %.py,$(LINT_FILES))

# The guests' modules are built with W=1 and -Werror. These two cover both sides of each probe.
lint-kernel: checkpatch sparse guest-7.3

checkpatch: | $(KSELFTEST_DIR)/lib.mk
	$(KSELFTEST_DIR)/checkpatch.pl --no-tree --strict --quiet --terse --no-summary --file \
		 $(filter-out Kbuild,$(MODULE_SOURCES))

lint-tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/%.c.ok: TIDY_FLAGS += -std=gnu23
$(BUILD)/tidy/%.cc.ok: TIDY_FLAGS += -std=gnu++23
$(TIDY_STAMPS): $(BUILD)/tidy/%.ok: % $(filter %.h %.hpp %.clang-tidy,$(LINT_FILES)) .clang-tidy | $(HARNESS)
	@mkdir -p $(@D)
	clang-tidy-22 --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@
