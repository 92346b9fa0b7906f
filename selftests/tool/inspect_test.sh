#!/bin/bash
# SPDX-License-Identifier: MIT
# karena stats, set and trim on the mmap backend. Other tests may be running, so each names a PID.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

# start_subject MODE [SEED]: sets pid.
start_subject() {
	KARENA_OPTIONS=backend=mmap,delay=60min,${subject_options-} start_and_wait "$HELPERS/subject" "$@"
}

# is_true FILTER: of the row of process $pid.
is_true() {
	karena stats --json "$pid" >stats.json
	jq -e ".processes[0] | $1" stats.json >/dev/null
}

expect_row() {
	is_true "$1" || fail "not true of $(<stats.json): $1"
}

is_stopped() {
	grep -q '^State:.T' "/proc/$pid/status"
}

# has_output REGEX COMMAND...: a busy host can delay the answer past the tool's timeout.
has_output() {
	capture "${@:2}"
	[[ $out$err =~ $1 ]]
}

test_stats_equal_the_librarys_own() {
	subject_options=background=0 start_subject cached
	expect_row "[.live_bytes, .free_bytes, .cached_bytes, .mapped_bytes, .arenas] == $(<own.json)"
	expect_row '.backend == "mmap" and .name == "subject" and .cached_bytes > 0'
	expect_row '.free_bytes == .releasable_bytes + .cached_bytes + .pinned_bytes'
}

test_free_memory_is_split() {
	start_subject fragmented
	expect_row "(.live_bytes / $MIB | floor) == 2 and .pinned_bytes > 13 * $MIB"
	expect_row ".classes[] | select(.class_bytes == 256) | .live_bytes / $MIB | floor == 2"
	expect_match 'RELEASABLE .*CACHED .*PINNED +1[34]\.[0-9]M.*CLASS' "$(karena stats "$pid")"
	start_subject asleep
	kill -STOP "$pid"
	expect_row ".releasable_bytes >= 16 * $MIB and .pinned_bytes < $MIB and .peak_bytes >= .resident_bytes"
}

test_the_listing_has_the_keys_of_the_module() {
	start_subject asleep
	expect_match $'\n'" *$pid [^"$'\n'"]* subject" "$(karena stats)"
	karena stats --json | jq -e '.totals | .heaps > 0 and has("released_bytes") and has("worker_ns") and has("pinned_bytes")'
	karena stats --prometheus >metrics
	grep -qE "^karena_process_releasable_bytes\{pid=\"$pid\".* 1[67][0-9]{6}$" metrics
}

test_a_process_whose_leader_has_exited() {
	start_subject leaderless
	wait_until grep -q '^State:.Z' "/proc/$pid/status"
	expect_row ".live_bytes >= 16 * $MIB"
}

test_a_statically_linked_process() {
	KARENA_OPTIONS=backend=mmap start_and_wait "$HELPERS/static_holder" linked 4 0
	expect_row "(.live_bytes / $MIB | floor) == 4"
}

test_other_processes_are_named_as_such() {
	expect_refusal 1 "process $$ is not on karena" karena stats $$
	expect_refusal 1 'process 2147483647 does not exist' karena set 2147483647 delay=1s
	expect_refusal 1 "process $$ is not on karena" karena trim $$
}

test_a_denial_names_the_remedy() {
	local without_ptrace=()
	((EUID != 0)) || without_ptrace=(setpriv --bounding-set -sys_ptrace)
	start_subject undumpable
	expect_refusal 1 "access to process $pid is denied: .*(sudo|CAP_SYS_PTRACE)" "${without_ptrace[@]}" karena stats "$pid"
	expect_equal 1 "$(wc -l <<<"$err")"
}

test_a_corrupt_heap_gets_an_error() {
	local mode
	for mode in cyclic miscounted unmapped-table; do
		start_subject $mode
		expect_refusal 1 "the heap of process $pid is corrupt" karena stats "$pid"
	done
	capture karena stats
	expect_match '^0:karena: [0-9]+ processes are left out' "$status:$err"
}

test_garbled_heaps_are_survived() {
	local seed
	for seed in {1..40}; do
		start_subject garbled "$seed"
		capture karena stats "$pid"
		expect_match '^(0:|1:karena: .*(is corrupt|is not on karena.*))$' "$status:$err"
		kill -KILL "$pid"
		wait "$pid" || true
	done
}

test_trim_reaches_a_running_process() {
	start_subject busy
	expect_row ".resident_bytes > 12 * $MIB"
	wait_until has_output '^released ' karena trim "$pid"
	expect_row ".resident_bytes < 4 * $MIB and .released_bytes >= 16 * $MIB"
}

test_trim_reaches_a_sleeping_process_through_its_reclaimer() {
	start_subject threaded
	expect_row ".resident_bytes > 12 * $MIB"
	wait_until has_output '^released ' karena trim "$pid"
	expect_row ".resident_bytes < 4 * $MIB"
	expect_refusal 0 'no page is wholly free: live blocks pin' sh -c "karena trim $pid >/dev/null"
}

test_trim_waits_for_a_process_that_cannot_answer() {
	start_subject asleep
	expect_refusal 1 'idle with no reclaimer.*releases 16\.[0-9]M and drains .* when it next uses its heap' karena trim "$pid"
	start_subject busy
	kill -STOP "$pid"
	wait_until is_stopped
	expect_refusal 1 'is stopped' karena trim "$pid"
	kill -CONT "$pid"
	wait_until is_true ".resident_bytes < 4 * $MIB"
}

test_set_shortens_the_delay() {
	start_subject threaded
	expect_row ".resident_bytes > 12 * $MIB"
	expect_match '^delay( is 20ms, and was 3600000ms|=20ms is queued)' "$(karena set "$pid" $' Delay = 20ms\r')"
	wait_until is_true ".resident_bytes < 4 * $MIB"
}

test_set_imposes_a_limit_and_refuses_one_that_is_exceeded() {
	start_subject busy
	wait_until has_output 'cannot set limit=4.0K .*uses more than that' karena set "$pid" limit=4K
	expect_equal 1 "$status"
	karena set "$pid" limit=4M,cache=1M
	wait_until is_true ".resident_bytes < 6 * $MIB"
	wait_until has_output 'limit is 4.0M, and was 4.0M.cache is 1.0M, and was 1.0M' karena set "$pid" limit=4M cache=1M
	wait_until has_output 'limit is off' karena set "$pid" limit=off
}

test_set_is_queued_for_a_stopped_process() {
	start_subject busy
	kill -STOP "$pid"
	wait_until is_stopped
	expect_equal "cache=0B is queued until process $pid next uses its heap" "$(karena set "$pid" cache=0)"
	kill -CONT "$pid"
	wait_until is_true ".resident_bytes < 4 * $MIB"
}

tap_main "$@"
