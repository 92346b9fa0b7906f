#!/bin/bash
# SPDX-License-Identifier: MIT
# karena stats and karena trim, against processes whose heaps are known.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

module_is_loaded || skip_program 'karena.ko is not loaded'

AWKWARD=$'a"b\\ \e[2J\n\xc3\xa9\xff'

# expect_json FILTER ARGUMENT...: the filter is true of the output of karena stats --json.
expect_json() {
	karena stats --json "${@:2}" >stats.json
	jq -e "$1" stats.json >/dev/null || fail "not true of $(<stats.json): $1"
}

test_table_lists_the_largest_first_under_their_sum() {
	local small
	hold small 2 0
	small=$pid
	hold big 12 0
	capture karena stats
	expect_match "^ +PID +LIVE +FREE +RESIDENT +RELEASED +PEAK NAME
 +all +1[45]\.[0-9]M.*
 +$pid +12\.[0-9]M .* big
 +$small +2\.[0-9]M .* small$" "$out"
}

test_one_process_has_its_size_classes() {
	hold one 8 0
	expect_match "ARENAS NAME.* one.*CLASS +LIVE +HELD +USED.* 4160 +8\.[0-9]M +8\.[0-9]M +(9.|100)%" "$(karena stats "$pid")"
	expect_json ".processes[0].classes[] | select(.class_bytes == 4160) | .live_bytes / $MIB | floor == 8" "$pid"
	expect_refusal 1 'process 1 is not on karena' karena stats 1
}

test_json_has_the_figures_of_proc() {
	local row
	expect_json '.processes == [] and .totals.heaps == 0'
	hold exact 4 8
	row=$(grep "^$pid " /proc/karena/heaps)
	expect_json ".totals.heaps == 1 and (.processes[0] | [.pid, .live_bytes, .free_bytes, .resident_bytes,
		.released_bytes, .peak_bytes, .mapped_bytes, .arenas, .name] | join(\" \")) == \"$row\""
}

test_both_backends_are_listed() {
	hold on-device 4 0
	backend=mmap hold on-mmap 2 0
	expect_json "[.processes[] | [.backend, (.live_bytes / $MIB | floor)]] == [[\"device\", 4], [\"mmap\", 2]]"
	expect_json '.totals.heaps == 2 and .totals.anchors == 1'
}

test_the_module_needs_no_ptrace_access() {
	KARENA_OPTIONS=backend=device start_and_wait "$HELPERS/subject" undumpable
	setpriv --bounding-set -sys_ptrace karena stats --json "$pid" >stats.json
	jq -e '.processes[0] | has("live_bytes") and (has("pinned_bytes") | not)' stats.json
}

test_a_new_delay_reaches_a_stopped_process() {
	hold stopped 1 16
	kill -STOP "$pid"
	karena set "$pid" delay=100ms
	wait_until is_resident_below 4
}

test_cgroups_are_summed() {
	local first
	in_guest || skip "it changes the whole machine"
	hold first 2 0
	first=$pid
	hold second 4 0
	move_to_cgroup 'two "of" us' "$first" "$pid"
	hold third 1 0
	expect_match ' 2 +6\.[0-9]M .* /two "of" us' "$(karena stats --cgroup)"
	expect_json "[.cgroups[] | [.cgroup, .processes, (.live_bytes / $MIB | floor)]] ==
		[[\"/two \\\"of\\\" us\", 2, 6], [\"/\", 1, 1]]" --cgroup
	karena stats --cgroup --prometheus | grep -qxF 'karena_cgroup_processes{cgroup="/two \"of\" us"} 2'
}

test_prometheus_declares_every_sample() {
	hold exported 4 0
	karena stats --prometheus "$pid" >metrics
	grep -qx 'karena_heaps 1' metrics
	grep -qxE "karena_process_live_bytes\{pid=\"$pid\",name=\"exported\",cgroup=\"/[^\"]*\"\} 4[0-9]{6}" metrics
	grep -qx '# TYPE karena_process_released_bytes_total counter' metrics
	expect_equal 'released_bytes worker_released_bytes shrinker_released_bytes worker_visits worker_seconds' \
		"$(sed -n '/karena_process/q; s/^# TYPE karena_\(.*\)_total counter$/\1/p' metrics | xargs)"
	grep -qxE 'karena_worker_seconds_total [0-9]+\.[0-9]{9}' metrics
	grep -qxE "karena_class_held_bytes\{pid=\"$pid\",class_bytes=\"4160\"\} [0-9]+" metrics
	awk -F '[ {]' '$2 == "TYPE" { family = $3; if (seen[$3]++) exit 1 } !/^#/ && $1 != family { exit 1 }' metrics
}

test_names_stay_text() {
	hold "$AWKWARD" 1 0
	LC_ALL=C.UTF-8 karena stats | grep -qF ' a"b\134 \033[2J\012é\377'
	LC_ALL=C karena stats | grep -qF '\012\303\251\377'
	LC_ALL=C expect_json '.processes[0].name == "a\"b\\ \u001b[2J\n\u00e9\ufffd"'
	karena stats --prometheus | grep -qF 'name="a\"b\\ �[2J\né�"'
	hold '' 1 0
	expect_json '.processes[0].name == ""' "$pid"
}

test_trim_empties_one_stopped_process() {
	local other
	hold other 1 16
	other=$pid
	hold stopped 1 16
	kill -STOP "$pid"
	expect_match '^released 1[67]\.[0-9]M from 1 process$' "$(karena trim "$pid")"
	expect_json ".processes[0].resident_bytes < 4 * $MIB" "$pid"
	expect_json ".processes[0].resident_bytes > 16 * $MIB" "$other"
	expect_refusal 1 'process 1 is not on karena' karena trim 1
}

test_trim_all() {
	in_guest || skip "it changes the whole machine"
	hold first 1 16
	hold second 1 16
	expect_match '^released 3[2-5]\.[0-9]M from 2 processes$' "$(karena trim --all)"
	expect_json ".totals.resident_bytes < 8 * $MIB"
}

test_another_user_neither_sees_nor_trims() {
	hold private 1 16
	expect_match 'NAME$' "$(karena_as_nobody stats)"
	expect_refusal 1 "process $pid" karena_as_nobody trim "$pid"
	expect_equal 'released 0B from 0 processes' "$(karena_as_nobody trim --all)"
	expect_json ".processes[0].resident_bytes > 16 * $MIB"
}

tap_main "$@"
