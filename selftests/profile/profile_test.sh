#!/bin/bash
# SPDX-License-Identifier: MIT
# Writing profiles, with pprof and the known heap of helpers/shop.c as the judges.

# shellcheck source=selftests/profile/server.sh
. "$(dirname "$0")/server.sh"

test_totals_of_small_and_large_programs() {
	local scale peak peak_blocks live live_blocks all all_blocks
	for scale in 1 40 2000; do
		"$KARENA" run --profile heap "$SHOP" day $scale
		read -r peak peak_blocks live live_blocks all all_blocks < <(totals heap)
		expect_near 3 $((144000 * scale)) "$peak"
		expect_near 3 $((48000 * scale)) "$live"
		expect_near 3 $((246400 * scale)) "$all"
		expect_near 10 $((150 * scale)) "$peak_blocks"
		expect_near 10 $((100 * scale)) "$live_blocks"
		expect_near 20 $((450 * scale)) "$all_blocks"
	done
}

test_pprof_names_each_share() {
	"$KARENA" run --profile heap "$SHOP" day 1000
	expect_near 3 48000000 "$(get_flat heap inuse_space load_catalogue)"
	expect_equal 0 "$(get_flat heap inuse_space take_orders)"
	expect_near 3 96000000 "$(get_flat heap peak_space take_orders)"
	expect_near 3 50000 "$(get_flat heap peak_objects take_orders)"
	capture pprof -top -lines heap
	expect_match 'Type: inuse_space.* load_catalogue [^ ]*shop.c:[0-9]+.* main ' "$out"
	expect_equal '' "$err"
}

# Every interval is one turn of the loop, so a pick at a fixed place would see one function.
test_periodic_sizes_are_not_favoured() {
	KARENA_OPTIONS=sample=1K "$KARENA" run --profile heap "$SHOP" threads 100
	expect_near 5 10240000 "$(get_flat heap alloc_space print_label)"
	expect_near 5 30720000 "$(get_flat heap alloc_space print_invoice)"
}

test_short_threads_are_not_favoured() {
	KARENA_OPTIONS=sample=1K "$KARENA" run --profile heap "$SHOP" short_threads 1500
	expect_near 15 1536000 "$(get_flat heap alloc_space print_label)"
}

test_sample_of_one_byte_is_exact() {
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap "$SHOP" day 10
	expect_equal '1440000 1500 480000 1000 2464000 4500' "$(totals heap)"
}

test_block_outlives_a_failed_realloc() {
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap "$SHOP" failed_realloc
	expect_equal '1048676 2 1048576 1 1048676 2' "$(totals heap)"
}

test_children_have_files_of_their_own() {
	local file seen=()
	"$KARENA" run --profile heap "$SHOP" family
	expect_equal '48000 100 48000 100 48000 100' "$(totals heap)"
	for file in heap.*; do
		seen+=("$(get_flat "$file" inuse_space in_child)/$(get_flat "$file" inuse_space load_catalogue)")
	done
	expect_equal '0/48000 3145728/0' "$(printf '%s\n' "${seen[@]}" | sort | xargs)"
}

test_threads_fork() {
	"$KARENA" run --profile heap "$SHOP" forks 10
	expect_near 3 40960000 "$(totals heap | cut -d ' ' -f 5)"
}

test_on_request() {
	mkfifo input
	"$KARENA" run --profile heap "$SHOP" server <input &
	exec 3>input
	wait_until test -e ready
	expect_match "wrote $PWD/heap" "$("$KARENA" dump $!)"
	expect_equal '48000 100 48000 100 48000 100' "$(totals heap)"
	exec 3>&-
	wait $!
	expect_equal '48000 100 0 0 48000 100' "$(totals heap)"
}

test_request_that_cannot_be_met_is_a_failure() {
	mkfifo input
	"$KARENA" run --profile /dev/full "$SHOP" server <input &
	exec 3>input
	wait_until test -e ready
	capture "$KARENA" dump $!
	expect_match '^1 karena: cannot write /dev/full' "$status $out"
}

test_program_changes_directory() {
	"$KARENA" run --profile heap "$SHOP" daemonize
	expect_near 10 48000 "$(get_flat heap inuse_space load_catalogue)"
	expect_equal 0 "$(wc -c <private)"
}

test_cannot_write() {
	expect_refusal 'absent/heap: No such file' run --profile absent/heap "$SHOP" day
	capture "$KARENA" run --profile /dev/full "$SHOP" day
	expect_equal '0 karena: cannot write /dev/full: No space left on device' "$status $err"
}

tap_main "$@"
