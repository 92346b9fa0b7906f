#!/bin/bash
# SPDX-License-Identifier: MIT
# Programs that were built for libgc, on libkarena-gc.so; and the example.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

TESTS=$BUILD/selftests/gc

# Runs a command on karena, and sets collections as well as what capture does.
capture_on_karena() {
	capture env LD_PRELOAD="$BUILD/libkarena-gc.so $TESTS/counter.so" "$@"
	expect_equal 0 "$status"
	expect_match '^([0-9]+) collections$' "$err"
	collections=${BASH_REMATCH[1]}
}

test_w3m_renders_as_on_libgc() {
	"$SOURCE/selftests/gc/make-page" >page.html
	export HOME=$PWD
	w3m -dump page.html >expected
	capture_on_karena w3m -dump page.html
	cmp expected .out
	grep -q 'Part 1499' expected
	((collections >= 5)) || fail "only $collections collections"
}

test_calls_behave_as_libgc_s_do() {
	expect_equal passed "$("$TESTS/helpers/libgc_user")"
	capture_on_karena "$TESTS/helpers/libgc_user"
	expect_equal passed "$out"
	((collections >= 10)) || fail "only $collections collections"
}

# With libc ahead of it, as when it comes with a plugin, malloc and all TLS are glibc's.
test_calls_work_beside_glibc_s_malloc() {
	capture env LD_PRELOAD="libc.so.6 $BUILD/libkarena-gc.so" "$TESTS/helpers/libgc_user"
	expect_equal passed "$out$err"
}

exported() {
	nm -D --defined-only "$1" | grep -o "\b$2[a-z0-9_]*" | sort -u
}

test_it_exports_every_call_of_the_header() {
	grep -o 'karena_gc_[a-z_]*(' "$SOURCE/include/karena/gc.h" | tr -d '(' | sort -u >declared
	exported "$BUILD/libkarena.so" karena_gc_ | diff declared -
	exported "$BUILD/libkarena-gc.so" karena_gc_ | diff declared -
}

test_runtime_calls_behave_as_libgc_s_do() {
	local name
	"$TESTS/helpers/libgc_runtime" >cases
	grep -qx mark_procedure cases
	while read -r name; do
		# So that no test depends on the timing of signals within libgc.
		[[ $name == suspended_thread ]] ||
			expect_equal "$name passed" "$name $("$TESTS/helpers/libgc_runtime" "$name")"
		capture_on_karena "$TESTS/helpers/libgc_runtime" "$name"
		expect_equal "$name passed" "$name $out"
	done <cases
}

list_functions() {
	nm -D --defined-only "$1" | awk '$2 == "T" && /GC_/ { print $3 }' | sort
}

test_no_call_reaches_the_real_libgc() {
	list_functions "$(ldd "$TESTS/helpers/libgc_user" | awk '/libgc.so/ { print $3 }')" >expected
	grep -qx GC_malloc expected
	expect_equal '' "$(list_functions "$BUILD/libkarena-gc.so" | comm -13 - expected | xargs)"
}

# call_on_karena FUNCTION [NAME=VALUE]...
call_on_karena() {
	capture env LD_PRELOAD="$BUILD/libkarena-gc.so" "${@:2}" "$TESTS/helpers/libgc_call" "$1"
}

test_each_missing_function_stops_the_program_and_is_in_the_manual() {
	local name
	ulimit -c 0
	sed -n 's/^DEFINE_MISSING(\(.*\))/\1/p' "$SOURCE/user/gc/libgc/unsupported.c" >missing
	printf '%s\n' GC_set_find_leak GC_set_pages_executable >>missing
	while read -r name; do
		call_on_karena "$name"
		expect_equal 134 "$status"
		expect_match "^karena: libkarena-gc does not provide $name(\(1\))?$" "$err"
		grep -q "^| missing.*\`$name\b" "$SOURCE/docs/collector.md"
	done <missing
}

test_environment_variables() {
	ulimit -c 0
	call_on_karena GC_dump
	expect_match '^collector: [1-9][0-9]+ collections' "$err"
	call_on_karena GC_dump GC_DONT_GC=1
	expect_match '^collector: 0 collections' "$err"
	call_on_karena GC_dump 'GC_INITIAL_HEAP_SIZE= 64m '
	expect_match '^collector: 0 collections, .* heap of 65536 KiB$' "$err"
	call_on_karena GC_dump GC_DONT_GC=1 GC_MAXIMUM_HEAP_SIZE=8M
	expect_match GC_MALLOC_ATOMIC "$out$err"
	call_on_karena GC_noop1 GC_PRINT_STATS=1 GC_LOG_FILE=log
	expect_equal '' "$err"
	grep -q '^collection 10: .* KiB live' log
	call_on_karena GC_noop1 GC_MARKERS=-1
	expect_match '^karena: GC_MARKERS=-1 is ignored: expected a number' "$err"
	call_on_karena GC_noop1 GC_FIND_LEAK=1
	expect_equal 'karena: libkarena-gc does not provide GC_find_leak' "$err"
}

test_hiding_the_operator_new_of_libgccpp_stops_the_program() {
	ulimit -c 0
	call_on_karena GC_noop1 LD_PRELOAD="$BUILD/libkarena-gc.so libgccpp.so.1"
	expect_match 'put libgccpp.so.1 before libkarena-gc.so' "$err"
	call_on_karena GC_noop1 LD_PRELOAD="libgccpp.so.1 $BUILD/libkarena-gc.so"
	expect_equal 0 "$status$err"
}

test_a_static_program_collects() {
	capture "$TESTS/helpers/static_user"
	expect_equal passed "$out$err"
}

test_example() {
	capture "$TESTS/example"
	expect_equal 0 "$status"
	expect_match '^sum 49995000 after [1-9][0-9]* collections, (99[0-9]|1000) of 1000 lists finalized$' "$out"
}

tap_main "$@"
