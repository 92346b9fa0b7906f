#!/bin/bash
# SPDX-License-Identifier: MIT
# Each of Debian's clients of libgc must print the same on libkarena-gc.so as on libgc.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../../lib/tap.sh"

PROGRAMS=$SOURCE/selftests/stress/collector
BENCH_PROGRAMS=$SOURCE/selftests/bench/programs/collected
MIN_COLLECTIONS=5
TIMEOUT_S=120

# expect_same_output COMMAND...: each run has a home of its own, so that both compile.
expect_same_output() {
	local collection_count
	mkdir libgc karena
	env -u XDG_CACHE_HOME HOME="$PWD/libgc" timeout $TIMEOUT_S "$@" >expected
	[[ -s expected ]] || fail "$1 printed nothing"
	env -u XDG_CACHE_HOME HOME="$PWD/karena" LD_PRELOAD="$BUILD/libkarena-gc.so" GC_PRINT_STATS=1 \
		GC_LOG_FILE="$PWD/log" timeout $TIMEOUT_S "$@" >actual
	cmp expected actual
	collection_count=$(grep -c 'KiB live in a heap' log)
	((collection_count >= MIN_COLLECTIONS)) || fail "only $collection_count collections"
}

test_guile_compiles_and_indexes() {
	expect_same_output guile-3.0 "$BENCH_PROGRAMS/index.scm"
}

test_guile_threads_weak_tables_and_guardians() {
	expect_same_output guile-3.0 --no-auto-compile "$PROGRAMS/runtime.scm"
	expect_equal 0 "$(grep -c '#f' actual)"
}

test_ecl_indexes() {
	expect_same_output ecl --norc --shell "$BENCH_PROGRAMS/index.lisp"
}

test_ecl_threads_weak_pointers_and_finalizers() {
	expect_same_output ecl --norc --shell "$PROGRAMS/runtime.lisp"
	expect_equal 0 "$(grep -c NIL actual)"
}

test_nix_indexes() {
	GC_INITIAL_HEAP_SIZE=1M expect_same_output \
		nix-instantiate --eval --store dummy:// "$BENCH_PROGRAMS/index.nix"
}

# Nix expands its heap to 384 MiB, unless GC_INITIAL_HEAP_SIZE is set.
test_nix_with_its_default_heap() {
	expect_same_output nix-instantiate --eval --store dummy:// --expr "with builtins;
		foldl' (sum: i: sum + length (genList (j: j) (20000 + i))) 0 (genList (i: i) 2000)"
}

test_asymptote() {
	expect_same_output asy -noV "$PROGRAMS/curves.asy"
}

test_w3m() {
	"$SOURCE/selftests/gc/make-page" >page.html
	expect_same_output w3m -dump page.html
}

tap_main "$@"
