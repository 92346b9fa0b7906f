#!/bin/bash
# SPDX-License-Identifier: MIT
# The modes on explicit heaps.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

# run_case CASE KIND [OPTION...]
run_case() {
	capture timeout -s KILL 60 "$KARENA" run "${@:3}" "$HELPERS/heap_mistakes" "$1" "$2"
}

test_overflow_in_each_kind_of_heap() {
	local kind
	for kind in growing limited fixed shared; do
		run_case overflow $kind --check
		expect_stop $ABORTED 'overflow: write at offset 32 of a block of 32 bytes'
		expect_match 'noticed:.karena:     free_block .*by a heap:.karena:     allocate_block ' "$err"
	done
}

test_redzones_are_checked_at_exit() {
	run_case underflow_never_freed growing --check
	expect_stop $ABORTED 'underflow: write at offset -1 of a block of 32 bytes'
}

test_bad_frees() {
	local mode
	for mode in --check --guard; do
		run_case double_free growing $mode
		expect_stop $ABORTED 'double free: .*here:.karena:     double_free .*freed:.karena:     free_block '
		run_case interior_free growing $mode
		expect_stop $ABORTED 'invalid free: pointer at offset 16 of a block of 40 bytes'
		run_case free_to_other_heap growing $mode
		expect_stop $ABORTED 'invalid free: no live block of the heap starts at'
	done
}

test_use_after_free_and_after_reset() {
	local name
	for name in use_after_free use_after_reset; do
		run_case $name fixed --check
		expect_stop $ABORTED "use after free: write at offset 5 .*freed:.* $name "
		run_case $name limited --guard
		expect_stop $FAULTED "use after free: write at offset 5 .*here:.karena:     $name "
	done
}

test_guards_catch_a_read() {
	local mode
	for mode in --guard --guard=100; do
		run_case read_past_end growing $mode
		expect_stop $FAULTED 'overflow: read at offset 32 .*here:.karena:     read_past_end '
	done
}

test_correct_use_gives_no_report() {
	local kind modes
	for kind in growing limited fixed; do
		for modes in '' '--check --leaks' '--guard --leaks' '--guard=3 --profile=heap'; do
			# shellcheck disable=SC2086 # a list of options
			run_case use_correctly $kind $modes
			expect_equal "$kind $modes 0 " "$kind $modes $status $err"
		done
	done
}

test_fork_among_threads_of_a_shared_heap() {
	local mode
	for mode in --check --guard=3 --profile=heap; do
		run_case fork_among_threads shared $mode
		expect_equal "$mode 0 " "$mode $status $err"
	done
}

test_blocks_are_profiled_but_not_traced() {
	run_case allocate_for_profile growing --profile heap --trace calls
	expect_silence
	expect_equal '= Start' "$(<calls)"
	out=$("$KARENA" report heap)
	expect_match 'allocated in all +10\.0M' "$out"
	expect_match 'live at the end +3\.0M.*allocate_retained' "$out"
}

tap_main "$@"
