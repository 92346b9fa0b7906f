#!/bin/bash
# SPDX-License-Identifier: MIT
# The command line: help, version and mistakes.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

test_version_is_the_headers() {
	expect_match '^karena [0-9]+\.[0-9]+' "$(karena --version)"
	grep -qF "\"$(karena --version | cut -d ' ' -f 2)\"" "$SOURCE/include/karena/karena.h"
}

test_every_command_has_help_and_is_documented() {
	local command commands
	commands=$(karena --help | awk '/^  / { print $1 }')
	expect_match 'run.*status.*stats.*top.*trim.*load.*unload' "$commands"
	for command in $commands; do
		expect_match "^usage: karena $command" "$(karena "$command" --help)"
		grep -rq "karena $command" "$SOURCE/docs"
	done
}

test_mistakes_are_named() {
	expect_refusal 2 'no command' karena
	expect_refusal 2 "unknown command 'stat'" karena stat
	expect_refusal 2 '--jsn' karena stats --jsn
	expect_refusal 2 "unexpected argument 'now'" karena status now
	expect_refusal 2 'no program' karena run --stats
	expect_refusal 2 '--trace needs a file of its own' karena run --profile out --trace out true
	expect_refusal 2 '--json or --prometheus' karena stats --json --prometheus
	expect_refusal 2 'PID or --cgroup' karena stats 1 --cgroup
	expect_refusal 2 'PID or --all' karena trim
	expect_refusal 2 'PID or --all' karena trim 1 --all
	expect_refusal 2 'give a PID' karena set
	expect_refusal 2 'at least one KEY=VALUE' karena set 1
	expect_refusal 2 "'check=1': the keys are delay, " karena set 1 delay=1s check=1
	expect_refusal 2 "'limit=lots': expected a size" karena set 1 limit=lots
	expect_refusal 2 'PID or --cgroup' karena top 1 --cgroup
	expect_refusal 2 interval karena top --interval nan
	expect_refusal 2 interval karena top --interval 0
}

test_only_a_pid_is_taken_for_one() {
	local text
	for text in '' 0 12x redis 4294967297 -5; do
		expect_refusal 2 "'$text' is not a process id" karena trim -- "$text"
	done
}

test_names_stay_text_in_messages() {
	LC_ALL=C.UTF-8 expect_refusal 1 'é\\033\[2J: No such file' karena report $'é\e[2J'
	expect_refusal 127 'cannot run ./\\033c' karena run $'./\ec'
	expect_refusal 2 '--\\033c' karena stats $'--\ec'
}

test_top_needs_a_terminal() {
	expect_refusal 1 'needs a terminal' karena top
}

test_lost_output_is_a_failure() {
	expect_refusal 1 'cannot write' sh -c 'karena --help >/dev/full'
}

tap_main "$@"
