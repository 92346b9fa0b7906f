#!/bin/bash
# SPDX-License-Identifier: MIT
# The modes leave a program's signals, descriptors and children as they are.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

MODES=(--check --guard --leaks --profile=heap --trace=calls)

# run_case CASE [OPTION...]
run_case() {
	capture timeout -s KILL 60 "$KARENA" run "${@:2}" "$HELPERS/process_state" "$1"
}

expect_silence_in_each_mode() {
	local mode
	for mode in "${MODES[@]}"; do
		run_case "$1" "$mode"
		expect_equal "$mode 0 " "$mode $status $err"
	done
}

test_timer_thread_survives() {
	expect_silence_in_each_mode timer_thread
}

test_signal_mask_and_errno_are_unchanged() {
	expect_silence_in_each_mode signal_mask
}

test_pending_dlerror_is_unchanged() {
	expect_silence_in_each_mode loader_error
}

test_no_descriptor_is_opened() {
	local expected mode
	expected=$("$HELPERS/process_state" list_descriptors <&-)
	for mode in --check --guard --leaks --profile=heap '--leaks --error-exitcode=9'; do
		# shellcheck disable=SC2086 # a list of options
		expect_equal "$mode $expected" \
			"$mode $("$KARENA" run $mode "$HELPERS/process_state" list_descriptors <&-)"
	done
}

test_trace_takes_no_standard_descriptor() {
	ulimit -n 64
	expect_match '^1 2 ' "$("$KARENA" run --trace calls "$HELPERS/process_state" list_descriptors <&-)"
}

test_report_survives_an_exit_handler_that_closes_stderr() {
	run_case close_stderr_at_exit --leaks
	expect_stop 0 'leak: [0-9]+ bytes in (99|100) blocks'
}

test_child_forked_under_the_loader_lock_exits() {
	local mode
	for mode in --check --guard --profile=heap --trace=calls; do
		run_case fork_under_loader_lock "$mode"
		expect_equal "$mode 0 " "$mode $status $err"
	done
}

test_child_forked_under_the_loader_lock_reports_leaks() {
	run_case fork_under_loader_lock --leaks
	expect_equal 0 "$status"
	expect_match 'leak: [0-9]+ bytes in (99|100) blocks' "$err"
}

test_child_forked_under_the_loader_lock_starts_a_mode() {
	run_case mcheck_under_loader_lock
	expect_equal 0 "$status"
	MALLOC_TRACE=calls run_case mtrace_under_loader_lock
	expect_equal 0 "$status"
	expect_match 'process_state:.* \+ 0x[0-9a-f]+ 0x100000' "$(<calls)"
}

test_archive_keeps_its_fault_handler() {
	local name flag
	gcc -D_GNU_SOURCE -std=gnu23 -w -I"$SOURCE/selftests" -c "$SOURCE/selftests/debug/helpers/process_state.c"
	for flag in -pie -static -static-pie; do
		gcc $flag -o linked process_state.o "$BUILD/selftests/lib/shared.a" "$BUILD/libkarena.a" 2>link.log ||
			fail "$(<link.log)"
		for name in overflow_under_{sigaction,signal,system_v_calls}; do
			KARENA_OPTIONS=guard=1 capture ./linked "$name"
			expect_stop $FAULTED 'overflow: read at offset 32 '
		done
		KARENA_OPTIONS=check=1 capture ./linked handle_own_faults
		expect_silence
		capture ./linked handle_own_faults
		expect_silence
	done
}

test_program_may_define_a_signal_call_of_the_archive() {
	echo 'int sigset = 7, sysv_signal = 7; int main(void) { return !__builtin_malloc(1) + sigset; }' >own.c
	gcc -w -o own own.c "$BUILD/libkarena.a"
	capture ./own
	expect_equal 7 "$status"
}

test_guard_fault_is_reported_under_the_programs_handler() {
	local name
	for name in overflow_under_{sigaction,signal,system_v_calls}; do
		run_case "$name" --guard
		expect_stop $FAULTED 'overflow: read at offset 32 .*here:.karena:     read_past_end '
	done
	capture "$KARENA" run --guard /usr/bin/python3 -S -X faulthandler -c 'import ctypes
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
ctypes.c_char.from_address(malloc(32) + 32).value'
	expect_stop $FAULTED 'overflow: read at offset 32 of a block of 32 bytes'
}

test_pattern_pointer_is_reported_and_passed_on() {
	run_case pattern_pointer_under_handler --check
	expect_stop 42 'wild pointer: it was read from uninitialised'
}

test_program_handles_its_own_faults() {
	run_case handle_own_faults
	expect_silence
	expect_silence_in_each_mode handle_own_faults
}

test_program_with_its_own_zlib_is_profiled() {
	printf '%s\n' 'int gzclose_w(void) { return -1; }' 'int main(void) { return !__builtin_malloc(1); }' >own.c
	gcc -rdynamic -o own own.c
	capture "$KARENA" run --profile heap ./own
	expect_silence
	gzip -t <heap
}

test_truncated_trace_continues() {
	capture "$KARENA" run --trace calls "$HELPERS/process_state" truncate_trace calls
	expect_silence
	expect_equal '1000 0' "$(grep -c ' 0x777$' calls) $(tr -cd '\0' <calls | wc -c)"
	expect_match 'allocate_after_truncation' "$("$KARENA" report calls)"
}

tap_main "$@"
