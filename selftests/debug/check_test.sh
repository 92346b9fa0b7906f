#!/bin/bash
# SPDX-License-Identifier: MIT
# Each mistake of docs/debugging.md under --check and --guard, and glibc's ways to ask for checks.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

test_report_gives_function_file_and_line() {
	commit double_free --check
	expect_stop $ABORTED 'double free: pointer at offset 0 of a block of 24 bytes'
	expect_match "here:.$(place double_free double_free).karena:     main " "$err"
	expect_match "freed:.$(place release freed).karena:     double_free " "$err"
	expect_match "allocated by malloc:.$(place inlined allocated).$(place make inlined).karena:     double_free " "$err"
}

test_stack_passes_a_signal_and_a_variable_frame() {
	KARENA_OPTIONS=frames=16 commit double_free_in_handler --check
	expect_match 'allocated by malloc:.* handle_signal .* raise_below_array .* double_free_in_handler .* main ' "$err"
}

test_bad_pointer() {
	commit bad_pointer --check
	expect_stop $FAULTED "wild pointer: the program cannot access 0x2a.*$(place bad_pointer bad_pointer)"
}

test_uninitialised_pointer() {
	commit uninitialised --check
	expect_stop $FAULTED "wild pointer: it was read from uninitialised.*$(place uninitialised uninitialised)"
}

test_pointer_read_from_freed_block() {
	commit read_after_free --check
	expect_stop $FAULTED "wild pointer: it was read from a freed block.*$(place read_after_free read_after_free)"
}

test_overflows() {
	local row name offset bytes
	for row in wrong_size:16:16 off_by_one:32:32 unchecked_string:8:8 overflow_never_freed:13:13 \
		large_overflow:1000000:1000000; do
		IFS=: read -r name offset bytes <<<"$row"
		commit "$name" --check
		expect_stop $ABORTED "overflow: write at offset $offset of a block of $bytes bytes"
		commit "$name" --guard
		expect_match "^karena: overflow: write at offset [0-9]+ of a block of $bytes bytes" "$err"
	done
}

test_underflow() {
	local mode
	for mode in --check --guard; do
		commit underflow $mode
		expect_stop $ABORTED 'underflow: write at offset -1 of a block of 24 bytes'
	done
	commit long_underflow --check
	expect_stop $ABORTED 'underflow: a write has destroyed the record'
}

test_invalid_free() {
	local mode
	for mode in --check --guard; do
		commit pointer_arithmetic $mode
		expect_stop $ABORTED 'invalid free: pointer at offset 16 of a block of 40 bytes'
		commit free_of_local $mode
		expect_stop $ABORTED 'invalid free: no block starts at'
	done
}

test_dangling_pointer_to_a_local_goes_unseen() {
	commit dangling_local --guard
	expect_silence
}

test_write_after_free() {
	commit use_after_free --check
	expect_stop $ABORTED 'use after free: write at offset 5 of a block of 24 bytes'
	commit use_after_free_then_churn --check
	expect_stop $ABORTED 'use after free: write at offset 5 .*noticed:'
	commit use_after_realloc --check
	expect_stop $ABORTED 'use after free: write at offset 0'
}

test_guards_stop_at_the_instruction() {
	commit off_by_one --guard
	expect_stop $FAULTED "overflow: write at offset 32 .*here:.$(place off_by_one off_by_one)"
	commit read_past_end --guard
	expect_stop $FAULTED "overflow: read at offset 32 .*here:.$(place read_past_end read_past_end)"
	commit read_after_free --guard
	expect_stop $FAULTED "use after free: read at offset 0 .*freed:.$(place release freed)"
	commit double_free --guard
	expect_stop $ABORTED 'double free'
}

test_a_second_fault_does_not_cut_the_report_short() {
	for _ in {1..10}; do
		commit overflow_in_two_threads --guard
		expect_stop $FAULTED 'overflow: write at offset 32 .*here:.*allocated by malloc:.* overflow_together '
	done
}

test_no_false_report_among_running_threads() {
	KARENA_OPTIONS=quarantine=4K,frames=1 commit check_among_threads --check
	expect_silence
}

test_too_many_frames_are_the_most() {
	KARENA_OPTIONS=frames=2000 MALLOC_CHECK_=3 commit double_free_1000_deep
	expect_stop $ABORTED 'double free'
}

test_sampled_guards_find_a_repeated_mistake() {
	commit many_overflows --guard=1000
	expect_stop $FAULTED "overflow: read at offset 32 .*$(place make inlined)"
	commit bad_pointer --guard=1000
	expect_equal "$FAULTED " "$status $err"
	commit bad_pointer --guard=0
	expect_stop 2 '.*--guard takes a number'
}

test_mismatched_free() {
	g++ -std=c++23 -g -w -o pairs "$SOURCE/selftests/debug/programs/operators.cc"
	g++ -std=c++23 -w -DREPLACE_NEW -o replaced "$SOURCE/selftests/debug/programs/operators.cc"
	capture "$KARENA" run --check ./pairs array_delete
	expect_stop $ABORTED 'mismatched free: delete at .*by new\[\]:.karena:     shapes::pair\('
	capture "$KARENA" run --check ./pairs new_free
	expect_stop $ABORTED 'mismatched free: free .*by new:'
	capture "$KARENA" run --check ./pairs malloc_delete
	expect_stop $ABORTED 'mismatched free: delete\[\] .*by malloc:'
	capture "$KARENA" run --check ./pairs sliced
	expect_stop $ABORTED 'mismatched free: the wrong size'
	capture timeout -s KILL 60 "$KARENA" run --check ./pairs endless_name
	expect_stop $ABORTED 'mismatched free: free .*by new:.karena:     _Z1f1p1AI'
	KARENA_OPTIONS=mismatch=0 capture "$KARENA" run --check ./pairs new_free
	expect_silence
	capture "$KARENA" run --check --leaks ./pairs none
	expect_silence
	capture "$KARENA" run --check ./replaced none
	expect_silence
}

test_glibcs_checks_allow_a_mismatched_free() {
	local pair source=$SOURCE/selftests/debug/programs/operators.cc
	g++ -w -o pairs "$source"
	g++ -w -o pairs-mcheck "$source" -lmcheck -L"$BUILD" -Wl,--no-as-needed,-rpath,"$BUILD" -lkarena
	for pair in array_delete new_free malloc_delete sliced; do
		MALLOC_CHECK_=3 capture "$KARENA" run ./pairs $pair
		expect_silence
		capture ./pairs-mcheck $pair
		expect_silence
	done
	MALLOC_CHECK_=3 capture "$KARENA" run --check ./pairs-mcheck array_delete
	expect_stop $ABORTED 'mismatched free'
}

test_each_process_has_its_own_log() {
	capture "$KARENA" run --check --log 'a, b' "$MISTAKES" double_free
	expect_equal "$ABORTED " "$status $err"
	expect_match '^karena: double free' "$(<'a, b')"
	capture "$KARENA" run --check --log log sh -c "cd /; '$MISTAKES' underflow; true"
	expect_match '^karena: underflow' "$(cat log.[0-9]*)"
}

test_patterns() {
	KARENA_OPTIONS=check=1 commit patterns
	expect_equal 'be df 0' "$out"
	MALLOC_PERTURB_=165 commit patterns
	expect_equal '5a a5 0' "$out"
	MALLOC_PERTURB_=165 commit patterns --check
	expect_equal '0 5a a5 0' "$status $out"
	commit perturbed
	expect_equal 'ee 11 0' "$out"
}

test_malloc_check_levels() {
	MALLOC_CHECK_=0 commit off_by_one
	expect_silence
	MALLOC_CHECK_=1 commit double_free
	expect_stop 0 'double free'
	MALLOC_CHECK_=2 commit off_by_one
	expect_equal "$ABORTED " "$status $err"
	MALLOC_CHECK_=3 commit off_by_one
	expect_stop $ABORTED overflow
	GLIBC_TUNABLES=glibc.malloc.check=3 commit off_by_one
	expect_stop $ABORTED overflow
}

test_mcheck() {
	commit probes
	expect_equal '-1 0 handler 2 2 handler 1 1' "${out//$'\n'/ }"
	commit check_all
	expect_equal 'handler 3' "$out"
	commit pedantic
	expect_stop $ABORTED 'overflow: .*noticed:.*pedantic'
}

test_handler_allocates_within_a_traced_realloc() {
	capture timeout -s KILL 60 "$KARENA" run --trace calls "$MISTAKES" handled_in_realloc
	expect_equal '0 handler 3' "$status $out"
}

test_linking_with_lmcheck() {
	gcc -D_GNU_SOURCE -w -o linked "$SOURCE/selftests/debug/helpers/mistakes.c" -lmcheck
	capture "$KARENA" run ./linked off_by_one
	expect_stop $ABORTED overflow
}

# Only root can give a program another group than its user's.
test_set_id_program_ignores_the_environment() {
	((EUID == 0)) || skip "not root"
	gcc -D_GNU_SOURCE -w -o set-id "$SOURCE/selftests/debug/helpers/mistakes.c" "$BUILD/libkarena.a"
	MALLOC_CHECK_=3 capture ./set-id off_by_one
	expect_stop $ABORTED overflow
	chgrp 65534 set-id
	chmod g+s set-id
	KARENA_OPTIONS=check=1 MALLOC_CHECK_=3 capture ./set-id off_by_one
	expect_silence
}

test_static_program() {
	gcc -D_GNU_SOURCE -w -static -o static "$SOURCE/selftests/debug/helpers/mistakes.c" "$BUILD/libkarena.a"
	KARENA_OPTIONS=check=1 capture ./static off_by_one
	expect_stop $ABORTED overflow
}

tap_main "$@"
