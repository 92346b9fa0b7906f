# SPDX-License-Identifier: MIT
# The stress tests and fuzzers, outside `make test`. docs/trials.md lists their commands.
include $(wildcard selftests/stress/*/build.mk)
