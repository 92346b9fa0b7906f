#!/bin/bash
# SPDX-License-Identifier: MIT
# The options for CI: --error-exitcode, --suppressions and --report-format.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

LEAKS=$HELPERS/seeded_leaks

# query FILE EXPRESSION: prints a Python expression of the JSON document d, which must be UTF-8.
query() {
	/usr/bin/python3 -S -c 'import json, sys
d = json.load(open(sys.argv[1], encoding="utf-8"))
print(ascii(eval(sys.argv[2])))' "$@"
}

# suppress RULE...: runs the seeded leaks with those rules.
suppress() {
	printf 'leak:%s\n' "$@" >rules
	capture "$KARENA" run --leaks --error-exitcode=23 --suppressions rules "$LEAKS" leak
}

test_exit_status_for_leaks_and_misuse() {
	capture "$KARENA" run --leaks --error-exitcode=23 "$LEAKS" leak
	expect_stop 23 'leak: 300 bytes in 3 blocks'
	commit double_free --check --error-exitcode 9
	expect_stop 9 'double free'
	commit read_past_end --guard --error-exitcode 9
	expect_stop 9 'overflow: read'
}

test_clean_program_keeps_its_status() {
	capture "$KARENA" run --check --error-exitcode=9 sh -c 'exit 7'
	expect_equal '7 ' "$status $err"
	capture /usr/bin/python3 -S -c 'import subprocess, sys; print(subprocess.call(sys.argv[1:]))' \
		"$KARENA" run --check --error-exitcode=9 sh -c 'kill -USR1 $$'
	expect_equal "-$(kill -l USR1)" "$out"
	capture "$KARENA" run --check --error-exitcode=9 ./absent
	expect_stop 127 'cannot run'
}

test_children_count_and_keep_their_status() {
	capture "$KARENA" run --check --leaks --error-exitcode=9 sh -c "'$LEAKS' leak; echo \" \$?\""
	expect_equal '9 flushed 0' "$status $out"
	capture "$KARENA" run --check --error-exitcode=9 sh -c "'$MISTAKES' double_free; exit 0"
	expect_stop 9 'double free'
	capture "$KARENA" run --leaks --error-exitcode=9 "$LEAKS" leak_in_orphan
	expect_stop 9 'leak: 300 bytes'
}

test_process_of_another_user_counts() {
	((EUID == 0)) || skip "not root"
	TMPDIR=/tmp capture "$KARENA" run --leaks --report-format=json --log report "$LEAKS" leak_as_other_user
	expect_equal 417 "$(query report 'sum(f["bytes"] for f in d["findings"])')"
}

test_signals_reach_the_program_and_no_file_remains() {
	mkdir temporary
	TMPDIR=temporary "$KARENA" run --check --error-exitcode=9 \
		sh -c 'trap "exit 5" TERM; : >ready; while :; do sleep 0.05; done' &
	wait_until test -e ready
	kill -TERM $!
	status=0
	wait $! || status=$?
	expect_equal '5 ' "$status $(ls temporary)"
}

test_option_without_the_tool() {
	KARENA_OPTIONS=leaks=1,error_exitcode=23 capture "$KARENA" run "$LEAKS" leak
	expect_equal '23 flushed' "$status $out"
	KARENA_OPTIONS=error_exitcode=9 commit double_free --check
	expect_stop 9 'double free'
	KARENA_OPTIONS=error_exitcode=9 commit bad_pointer --check
	expect_stop 9 'wild pointer'
	KARENA_OPTIONS=error_exitcode=9 commit reachable --check --leaks
	expect_silence
}

test_clean_process_leaves_no_log() {
	"$KARENA" run --check --leaks --log log sh -c "'$MISTAKES' reachable; exec '$MISTAKES' reachable"
	expect_equal '' "$(ls)"
	capture "$KARENA" run --leaks --error-exitcode=9 --log log "$LEAKS" leak
	expect_equal '9  log' "$status $err $(ls)"
}

# The list's nodes match no rule. Only a suppressed block points to them.
test_suppressions_are_counted_and_cover_indirect_leaks() {
	suppress '^leak_in_parser$' strdup leak_list unused
	expect_equal '0 karena: suppressed: 300 bytes in 3 blocks by leak:^leak_in_parser$
karena: suppressed: 21 bytes in 1 block by leak:strdup
karena: suppressed: 16 bytes in 1 block by leak:leak_list' "$status $err"
	suppress create_child_node
	expect_equal 23 "$status"
	expect_match 'suppressed: 80 bytes in 2 blocks.* lost 337 bytes in 5 blocks directly, and 0 bytes' "$err"
}

test_patterns() {
	local row
	for row in 'in_parser=321' 'parser$=300' 'leak*cache=21' '^in_parser=' 'Leak_list=' \
		'helpers/seeded_leaks.c$=417' '/helpers/seeded_leaks$=417' 'leak_everything*$=417'; do
		suppress "${row%=*}"
		expect_equal "$row" "${row%=*}=$(sed -nE 's/.*suppressed: ([0-9]+) bytes.*/\1/p' <<<"$err")"
	done
}

test_rules_as_editors_save_them() {
	printf '\xef\xbb\xbf# comment\r\n\r\n \t\r\n  LEAK : in_parser \r\n\t# leak:x\r\nleak:leak_list' >'a, b'
	capture "$KARENA" run --leaks --error-exitcode=23 --suppressions 'a, b' "$LEAKS" leak
	expect_equal '0 karena: suppressed: 321 bytes in 4 blocks by leak:in_parser
karena: suppressed: 16 bytes in 1 block by leak:leak_list' "$status $err"
}

test_bad_input_is_refused() {
	local row
	for row in 'race:x=expected leak:PATTERN' 'leak:=the pattern is empty' \
		'l\0e\0a\0k\0:\0=contains a null byte' 'leak:a\rleak:b=contains a carriage return'; do
		printf 'leak:valid\n%b\n' "${row%%=*}" >rules
		capture "$KARENA" run --leaks --suppressions rules true
		expect_stop 1 "rules:2: ${row#*=}"
	done
	for row in '--leaks --suppressions absent=1 cannot read absent' \
		'--leaks --suppressions .=1 . is not a regular file' \
		'--check --error-exitcode 256=2 --error-exitcode takes' \
		'--check --report-format xml=2 --report-format takes' \
		'--error-exitcode 1=2 .* need --check'; do
		# shellcheck disable=SC2086 # a list of options
		capture "$KARENA" run ${row%=*} true
		expect_match "^${row#*=}" "$status ${err#karena: }"
	done
}

test_json_has_all_processes_and_all_rules() {
	printf 'leak:%s\n' in_parser unused >rules
	"$KARENA" run --check --leaks --suppressions rules --report-format=json --log report \
		sh -c "'$LEAKS' leak; '$LEAKS' leak; '$MISTAKES' double_free; exit 0" >/dev/null 2>errors
	expect_equal 0 "$(grep -c karena: errors)"
	expect_equal "[('leak:in_parser', 642, 8), ('leak:unused', 0, 0)]" \
		"$(query report '[(r["rule"], r["bytes"], r["blocks"]) for r in d["suppressions"]]')"
	expect_equal "(3, [('double-free', 24), ('indirect-leak', 40), ('leak', 16)])" \
		"$(query report 'len({f["pid"] for f in d["findings"]}), sorted({(f["kind"], f["bytes"]) for f in d["findings"]})')"
	expect_equal "[('here', 'double_free'), ('freed', 'release'), ('allocated', 'inlined')]" \
		"$(query report '[(s["role"], s["frames"][0]["function"]) for s in d["findings"][-1]["stacks"]]')"
}

test_sarif_locates_the_users_code() {
	local line report=$PWD/report
	line=$(grep -n 'strdup(' "$SOURCE/selftests/debug/helpers/seeded_leaks.c" | cut -d: -f1)
	(cd "$SOURCE" && "$KARENA" run --leaks --report-format=sarif --log "$report" "$LEAKS" leak >/dev/null)
	expect_equal "('2.1.0', 5, True)" "$(query report 'd["version"], len((r := d["runs"][0])["results"]), \
		all(r["tool"]["driver"]["rules"][x["ruleIndex"]]["id"] == x["ruleId"] for x in r["results"])')"
	expect_equal "{'artifactLocation': {'uri': 'selftests/debug/helpers/seeded_leaks.c', 'uriBaseId': 'SRCROOT'}, 'region': {'startLine': $line}}" \
		"$(query report 'd["runs"][0]["results"][1]["locations"][0]["physicalLocation"]')"
	"$KARENA" run --leaks --report-format=sarif true 2>report
	expect_equal '[]' "$(query report 'd["runs"][0]["results"]')"
}

test_odd_names_stay_text() {
	local name=$'a "b\\\n\e[1m\xff\xc3\xa9'
	cp "$LEAKS" "$name"
	strip "$name"
	"$KARENA" run --leaks --report-format=json "./$name" leak 2>report >/dev/null
	expect_equal "'a \"b\\\\\\n\\x1b[1m\\ufffd\\xe9'" "$(query report 'd["findings"][0]["program"]')"
	"$KARENA" run --leaks --report-format=sarif "./$name" leak 2>report >/dev/null
	expect_equal "'a%20%22b%5C%0A%1B%5B1m%FF%C3%A9'" "$(query report \
		'd["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]')"
}

test_malformed_finding_fails_the_run() {
	# shellcheck disable=SC2016 # the child expands it
	capture "$KARENA" run --check --error-exitcode=9 --report-format=json --log report sh -c '
		path=${KARENA_OPTIONS##*findings=}
		printf "%s\n" "{\"kind\":\"leak" "[1]" "{\"kind\":\"leak\",\"message\":\"\",\"stacks\":[7,{\"frames\":[[]]}]}" \
			>>"${path%%,*}"'
	expect_equal "9 ['check-failed', 'check-failed', 'leak']" \
		"$status $(query report '[f["kind"] for f in d["findings"]]')"
}

tap_main "$@"
