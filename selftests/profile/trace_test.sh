#!/bin/bash
# SPDX-License-Identifier: MIT
# Writing traces: mtrace(), muntrace() and `karena run --trace`, with glibc as the judge.

# shellcheck source=selftests/profile/common.sh
. "$(dirname "$0")/common.sh"

# expect_consistent FILE: glibc's script finds no block allocated twice or freed unallocated.
expect_consistent() {
	capture mtrace "$1"
	[[ $out != *duplicate* && $out != *never* ]] || fail "$1: ${out:0:500}"
}

# count REGEX FILE
count() {
	grep -cE -- "$1" "$2" || true
}

# The events without callers and addresses.
shape() {
	sed -E 's/^@ [^ ]+\[0x[0-9a-f]+\] //; s/^(.) 0x[0-9a-f]+/\1 ADDRESS/' "$1"
}

test_same_lines_as_glibc() {
	MALLOC_TRACE=theirs LD_PRELOAD=libc_malloc_debug.so.0 "$SHOP" every_call
	MALLOC_TRACE=ours "$KARENA" run "$SHOP" every_call
	expect_equal 12 "$(wc -l <ours)"
	expect_equal "$(shape theirs)" "$(shape ours)"
}

test_glibc_script_finds_the_leak() {
	local line
	line=$(grep -n 'the leak' "$SOURCE/selftests/profile/helpers/shop.c" | cut -d: -f1)
	MALLOC_TRACE=trace "$KARENA" run "$SHOP" every_call
	capture mtrace "$SHOP" trace
	expect_match "Caller.0x[0-9a-f]+ +0x300  at [^ ]*shop.c:$line( \(discriminator .\))?$" "$out"
}

test_libc_leaves_no_leak() {
	MALLOC_TRACE=trace "$KARENA" run "$SHOP" tidy >/dev/null
	expect_equal 'No memory leaks.' "$(mtrace trace)"
	expect_equal 'this gives stdout a buffer' "$("$KARENA" run --trace trace "$SHOP" tidy)"
	expect_equal 'No memory leaks.' "$(mtrace trace)"
}

test_cxx_runtime_leaves_no_leak() {
	LD_PRELOAD=libstdc++.so.6 "$KARENA" run --trace trace "$SHOP" tidy
	expect_match 'libstdc.* [+] 0x' "$(<trace)"
	expect_equal 'No memory leaks.' "$(mtrace trace)"
}

test_mtrace_needs_its_variable() {
	env -u MALLOC_TRACE "$KARENA" run "$SHOP" every_call
	expect_equal '' "$(ls)"
}

test_run_counts_exactly() {
	"$KARENA" run --trace trace "$SHOP" day
	expect_equal '144000 150 48000 100 246400 450' "$(totals trace)"
	expect_equal '0 100' "$(count '^$' trace) $(count '\(load_catalogue\+.* \+ ' trace)"
}

test_run_outlasts_muntrace() {
	MALLOC_TRACE=other "$KARENA" run --trace trace "$SHOP" every_call
	expect_equal 'trace 2' "$(ls) $(count print_label trace)"
}

test_threads_are_in_order() {
	"$KARENA" run --trace trace "$SHOP" threads 50
	expect_consistent trace
	expect_equal 120000 "$(count '\(print_' trace)"
}

test_children_have_files_of_their_own() {
	local file seen=()
	"$KARENA" run --trace trace "$SHOP" family
	expect_equal '48000 100 48000 100 48000 100' "$(totals trace)"
	for file in trace.*; do
		seen+=("$(totals "$file" | cut -d ' ' -f 1)")
	done
	expect_equal '144000 3145728' "$(printf '%s\n' "${seen[@]}" | sort -n | xargs)"
}

test_threads_fork() {
	local file
	"$KARENA" run --trace trace "$SHOP" forks
	expect_consistent trace
	set -- trace.*
	expect_equal 40 $#
	for file; do
		expect_equal 600 "$(count '\(print_' "$file")"
	done
}

test_killed_program_loses_nothing() {
	capture "$KARENA" run --trace trace "$SHOP" crash
	expect_equal '137 144000 150 48000 100 246400 450' "$status $(totals trace)"
	expect_consistent trace
}

test_killed_at_any_moment() {
	for _ in {1..8}; do
		rm -f ready trace
		"$KARENA" run --trace trace "$SHOP" endless &
		until [[ -e ready ]]; do
			kill -0 $!
			sleep 0.01
		done
		kill -KILL $!
		wait $! || true
		expect_match '^144000 150 ' "$(totals trace)"
		expect_equal 0 "$(tr -cd '\0' <trace | wc -c)"
	done
}

test_program_closes_the_file() {
	"$KARENA" run --trace trace "$SHOP" daemonize 10
	expect_equal '12000 0' "$(count '\(print_' trace) $(wc -c <private)"
}

test_file_in_use_is_left_alone() {
	mkfifo input
	"$KARENA" run --trace trace "$SHOP" server <input &
	exec 3>input
	wait_until test -e ready
	"$KARENA" run --trace trace "$SHOP" day
	exec 3>&-
	wait $!
	expect_equal '48000 100 0 0 48000 100' "$(totals trace)"
	expect_equal '144000 150 48000 100 246400 450' "$(totals trace.*)"
}

test_into_a_pipe() {
	expect_equal '144000 150 48000 100 246400 450' \
		"$("$KARENA" run --trace /dev/stdout "$SHOP" day | totals -)"
}

test_odd_path_of_the_program() {
	cp "$SHOP" $'a b\n;touch made'
	"$KARENA" run --trace 'x, y=z' ./$'a b\n;touch made' day
	capture mtrace "$SHOP" 'x, y=z'
	expect_match 'shop.c:[0-9]+' "$out"
	[[ ! -e made ]] || fail "the script ran the program's name"
}

test_cannot_write() {
	expect_refusal 'absent/trace: No such file' run --trace absent/trace "$SHOP" day
	capture "$KARENA" run --trace /dev/full "$SHOP" day
	expect_equal '0 karena: cannot write /dev/full: No space left on device' "$status $err"
}

tap_main "$@"
