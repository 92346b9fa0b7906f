#!/bin/bash
# SPDX-License-Identifier: MIT
# karena top, in a real terminal.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

module_is_loaded || skip_program 'karena.ko is not loaded'

terminal() {
	tmux -S socket -f /dev/null "$@"
}

shows() {
	[[ $(terminal capture-pane -p) =~ $1 ]]
}

press_and_see() {
	terminal send-keys "$1"
	wait_until shows "$2"
}

test_follows_the_heaps_and_obeys_its_keys() {
	trap 'terminal capture-pane -p; terminal kill-server; tap_end_jobs' EXIT
	hold steady 4 0
	terminal new-session -d -x 80 -y 5 sh -c 'karena top --interval 0.2; echo "status $?"; cat'
	wait_until shows 'Heaps: 1, by RESIDENT.*NAME.* 4\.[0-9]M .*steady'

	hold $'spiky\e[2J' 1 16
	wait_until shows 'Heaps: 2.*spiky\\033\[2J.*steady'
	press_and_see s 'by RELEASED'
	press_and_see s 'by PEAK'
	press_and_see s 'by LIVE.*steady.*spiky'
	terminal resize-window -x 30 -y 4
	terminal send-keys Down
	press_and_see Down $'RESI[A-Z]*\n[ 0-9]+ 4\\.[0-9]M[^\n]*\n[ 0-9]+ 1\\.[0-9]M'
	terminal resize-window -x 80 -y 24
	press_and_see Enter "Process $pid .*per s.*RELEASABLE +16\\.[0-9]M.*CLASS.* 4160 +1\\.0M"
	press_and_see Enter 'Heaps: 2'
	press_and_see c 'Cgroups: 1.*CGROUP.* 2 +5\.[0-9]M'
	press_and_see q '^status 0'
}

test_shows_growth_as_a_rate_and_a_trend() {
	trap 'terminal capture-pane -p; terminal kill-server; tap_end_jobs' EXIT
	KARENA_OPTIONS=backend=mmap start_and_wait "$HELPERS/subject" growing
	terminal new-session -d -x 100 -y 8 env LC_ALL=C karena top --interval 0.2 "$pid"
	wait_until shows 'LIVE/s +TREND NAME.* \+[0-9.]+[KM] +_[_.,=+*#-]*[.,=+*#-] subject'
}

tap_main "$@"
