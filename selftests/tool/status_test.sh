#!/bin/bash
# SPDX-License-Identifier: MIT
# karena status, wherever it runs: without the module, with it, and with one that cannot release.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

unset KARENA_OPTIONS

test_default_backend_and_who_reclaims() {
	capture karena status
	expect_equal 0: "$status:$err"
	expect_match "library +$BUILD/libkarena.so" "$out"
	if ! module_is_loaded; then
		expect_match '^backend +mmap.reason +the module is not loaded.*reclaim +by the library' "$out"
	elif [[ ${KARENA_MODULE-} == *no-zap* ]]; then
		expect_match '^backend +device.*reclaim +by the library: .*no zap function' "$out"
		KARENA_OPTIONS=delay=60min start_and_wait "$HELPERS/subject" threaded
		wait_until karena trim "$pid"
		is_resident_below 4
	else
		expect_match '^backend +device.*reclaim +by the module' "$out"
	fi
}

test_started_with_children_ignored() {
	expect_match '^backend +(mmap|device)' "$(env --ignore-signal=CHLD karena status)"
}

test_options_are_read_as_the_library_reads_them() {
	KARENA_OPTIONS=$' Backend = MMAP\r,bogus' capture karena status
	expect_match '^backend +mmap.*options +.*MMAP\\015' "$out"
	expect_match "^karena: KARENA_OPTIONS: .*bogus" "$err"
	! module_is_loaded || expect_match 'reason .*KARENA_OPTIONS chooses mmap' "$out"
}

test_insisting_on_the_device() {
	KARENA_OPTIONS=backend=device capture karena status
	if module_is_loaded; then
		expect_match '^0:backend +device' "$status:$out"
	else
		expect_match '^1:backend +none.*not loaded' "$status:$out"
	fi
}

tap_main "$@"
