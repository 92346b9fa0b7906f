#!/bin/bash
# SPDX-License-Identifier: MIT
# --leaks, and Valgrind: as the judge of what has leaked, and as a user of karena's blocks.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

# The direct and the indirect bytes and blocks in a report.
our_totals() {
	sed -nE 's/.* lost ([0-9]+) bytes in ([0-9]+) .* and ([0-9]+) bytes in ([0-9]+) .*/\1 \2 \3 \4/p' <<<"$1"
}

valgrind_totals() {
	tr -d , <<<"$1" | sed -nE 's/.* (definitely|indirectly) lost: ([0-9]+) bytes in ([0-9]+) .*/\2 \3/p' | xargs
}

test_leaks_are_grouped_by_site() {
	commit leak --leaks
	expect_stop 0 'leak: 200000 bytes in 1 block, allocated'
	expect_match "leak: 300 bytes in 3 blocks, allocated:.*$(place leak leak)" "$err"
}

test_partly_freed_list() {
	commit partly_freed --leaks
	expect_stop 0 'leak: 16 bytes in 1 block,.*karena: indirect leak: 48 bytes in 3 blocks'
}

test_same_leaks_as_valgrind() {
	local name expected mode
	for name in leak partly_freed lost_cycle leak_in_thread; do
		expected=$(valgrind_totals "$(valgrind --leak-check=full "$MISTAKES" $name 2>&1)")
		expect_match '^[1-9]' "$expected"
		for mode in --leaks --check --guard; do
			commit $name --leaks $mode
			expect_equal "$name $mode $expected" "$name $mode $(our_totals "$err")"
		done
	done
}

test_reachable_blocks_are_not_reported() {
	local mode
	for mode in --leaks --check --guard; do
		commit reachable --leaks $mode
		expect_silence
	done
}

test_guard_regions_are_not_read() {
	capture "$KARENA" run --leaks "$HELPERS/guard_regions"
	((status != TAP_SKIP)) || skip 'MADV_GUARD_INSTALL needs Linux 6.13'
	expect_equal '0 400 4 0 0' "$status $(our_totals "$err")"
	capture "$KARENA" run --leaks "$HELPERS/guard_regions" without-pagemap
	expect_equal '0 400 4 0 0' "$status $(our_totals "$err")"
}

children_faults() {
	cut -d ' ' -f 11 "/proc/$1/stat"
}

# Reading all of the mapping would take a million faults.
test_untouched_pages_are_not_read() {
	local shell=$BASHPID
	commit reachable_from_sparse_mapping --leaks
	expect_silence
	(($(children_faults $shell) < 30000)) || fail "$(children_faults $shell) faults"
}

# Most such signals come in the midst of malloc, and some while it holds a lock.
test_exit_in_a_signal_handler() {
	local mode
	for mode in --leaks --leaks --check --check --trace=calls --trace=calls --profile=heap; do
		KARENA_OPTIONS=sample=1 capture timeout -s KILL 60 \
			"$KARENA" run --leaks $mode "$MISTAKES" leak_and_exit_in_handler
		expect_stop "$(kill -l ALRM)" '(.*lost 200[0-9]{3} bytes|cannot .* called exit\(\))'
	done
}

test_report_on_request() {
	"$KARENA" run --leaks "$MISTAKES" leak_and_wait >started &
	wait_until test -s started
	for _ in 1 2; do
		capture "$KARENA" dump $!
		expect_match '^karena: leak: [0-9]+ bytes in (99|100) blocks' "$out"
	done
	kill -0 $!
}

test_request_spares_other_processes() {
	sleep 60 &
	capture "$KARENA" dump $!
	expect_stop 1 'process [0-9]+ was not started with'
	kill -0 $!
}

# The option keeps Valgrind from putting its own malloc in karena's place.
memcheck() {
	LD_PRELOAD=$BUILD/libkarena.so capture "$(command -v valgrind.bin)" -q --error-exitcode=9 \
		--soname-synonyms=somalloc=nouserintercepts "$@"
}

test_memcheck_sees_blocks_of_malloc() {
	memcheck "$MISTAKES" off_by_one
	expect_match '0 bytes after a block of size 32' "$err"
	memcheck "$MISTAKES" use_after_free
	expect_match '5 bytes inside a block of size 24 free' "$err"
	memcheck "$MISTAKES" double_free
	expect_match 'Invalid free' "$err"
	memcheck sqlite3 :memory: "select length(group_concat(value)) from generate_series(1, 20000)"
	expect_silence
}

test_pointers_in_heaps_arenas_and_scratch_keep_blocks() {
	capture "$KARENA" run --leaks "$HELPERS/holders"
	expect_stop 0 'leak: 44 bytes in 1 block'
	expect_equal "44 1 0 0" "$(our_totals "$err")"
}

test_memcheck_sees_blocks_of_heaps() {
	memcheck "$HELPERS/in_heap"
	expect_silence
	memcheck "$HELPERS/in_heap" overflow
	expect_match '0 bytes after a block of size 40' "$err"
	memcheck "$HELPERS/in_heap" use_after_free
	expect_match "Invalid write of size 1.*in_heap.c.* free'd" "$err"
	memcheck "$HELPERS/in_heap" uninitialised
	expect_match 'depends on uninitialised' "$err"
}

tap_main "$@"
