#!/bin/bash
# SPDX-License-Identifier: MIT
# The runner must never turn a broken test program into a pass.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

make_script() {
	printf '#!/bin/sh\n%s\n' "$2" >"$1"
	chmod +x "$1"
}

run_runner() {
	capture env -C "$SOURCE" timeout 60 selftests/runner/runner.py --build "$PWD" "$@"
}

# expect_verdict STATUS LAST_LINE SCRIPT
expect_verdict() {
	make_script fake_test "$3"
	run_runner --native "$PWD/fake_test"
	expect_equal "$2" "${out##*$'\n'}"
	expect_equal "$1" "$status"
}

test_passes_and_skips_are_counted_apart() {
	expect_verdict 0 '1 passed, 0 failed, 1 skipped' 'printf "1..2\nok 1 a\nok 2 b # SKIP why"'
	expect_match 'SKIPPED native .*b # SKIP why' "$out"
	expect_verdict 0 '0 passed, 0 failed, 1 skipped' 'echo "1..0 # SKIP why"; exit 4'
}

test_failure_shows_its_diagnostics() {
	expect_verdict 1 '1 passed, 1 failed, 0 skipped' 'printf "1..2\n# clue\nnot ok 1 a\nok 2 b\n"; exit 1'
	expect_match clue "$out"
}

test_missing_plan_fails() {
	expect_verdict 1 '1 passed, 1 failed, 0 skipped' 'echo "ok 1 a"'
	expect_verdict 1 '0 passed, 1 failed, 0 skipped' 'echo 1..0'
}

test_early_exit_fails() {
	expect_verdict 1 '1 passed, 1 failed, 0 skipped' 'printf "1..2\nok 1 a\n"'
}

test_crash_after_the_last_result_fails() {
	expect_verdict 1 '1 passed, 1 failed, 0 skipped' 'printf "1..1\nok 1 a\n"; kill -KILL $$'
}

test_hang_fails() {
	TEST_TIMEOUT=0.2 expect_verdict 1 '0 passed, 1 failed, 0 skipped' 'echo 1..1; sleep 60'
	expect_match 'timed out' "$out"
}

# make_parent COMMAND: a program that starts a child in another process group, as the harness does.
make_parent() {
	make_script parent_test "echo 1..1
		bash -c 'set -m; sleep 600 & echo \$! >$PWD/child'
		$1"
}

child_has_ended() {
	[[ -s child && $(ps -o stat= "$(<child)") != [^Z]* ]]
}

test_children_of_a_program_that_hangs_are_ended() {
	# timeout(1) takes SIGALRM for its timer's, so the time is up only once the child is there.
	make_parent "kill -ALRM \$PPID; sleep 600"
	make_script next_test 'printf "1..1\nok 1 a\n"'
	run_runner --native "$PWD/parent_test" "$PWD/next_test"
	expect_equal 1 "$status"
	expect_match 'timed out.*1 passed, 1 failed, 0 skipped$' "$out"
	wait_until child_has_ended
}

test_children_of_a_program_that_passes_are_ended_and_no_others() {
	sleep 600 &
	make_parent 'echo ok 1 a'
	run_runner --native "$PWD/parent_test"
	expect_equal 0 "$status"
	wait_until child_has_ended
	expect_match '^[^Z]' "$(ps -o stat= $!)"
}

test_children_are_ended_when_the_run_is() {
	make_parent 'sleep 600'
	"$SOURCE/selftests/runner/run-programs" ./parent_test &
	wait_until test -s child
	kill -TERM $!
	wait_until child_has_ended
}

test_guest_that_fails_after_passing_tests_fails() {
	make_script fake_test 'printf "1..1\nok 1 a\n"'
	# shellcheck disable=SC2016 # for the script to expand
	make_script vm 'while [ "$1" != -- ]; do shift; done; shift; "$@"; echo WARNING: x; exit 125'
	run_runner --vm "$PWD/vm" --kernels 6.1 --guest "$PWD/fake_test"
	expect_equal 1 "$status"
	expect_match 'WARNING: x.*1 passed, 1 failed, 0 skipped$' "$out"
}

test_programs_that_a_dead_guest_never_ran_fail() {
	run_runner --vm true --kernels 6.1 --guest a b
	expect_equal 1 "$status"
	expect_match '0 passed, 2 failed, 0 skipped$' "$out"
}

test_bash_tests_skip_only_by_saying_so() {
	cat >bash_test <<-EOF
		#!/bin/bash
		. "$SOURCE/selftests/lib/tap.sh"
		test_a() { skip why; }
		test_b() { sh -c 'exit $TAP_SKIP'; }
		test_c() { printf 'no newline'; exit 1; }
		test_d() { true; }
		tap_main
	EOF
	chmod +x bash_test
	run_runner --native "$PWD/bash_test"
	expect_match 'a # SKIP why.*_test: b.*_test: c.*1 passed, 2 failed, 1 skipped$' "$out"
}

test_a_bash_program_that_skips_every_test_exits_with_4() {
	capture bash -c ". '$SOURCE/selftests/lib/tap.sh'; test_a() { skip why; }; tap_main"
	expect_equal 4 "$status"
}

test_a_c_program_that_skips_every_test_exits_with_4() {
	capture "$BUILD/selftests/runner/helpers/skipping" -t skips
	expect_equal 4 "$status"
	"$BUILD/selftests/runner/helpers/skipping"
}

test_every_area_is_a_kselftest_collection() {
	local program file
	for program in "$SOURCE"/selftests/*/*_test.{c,sh}; do
		for file in Makefile config settings; do
			[[ -f ${program%/*}/$file ]] || fail "${program%/*} has no $file"
		done
	done
}

test_empty_selection_fails() {
	run_runner --native
	expect_equal 2 "$status"
}

tap_main "$@"
