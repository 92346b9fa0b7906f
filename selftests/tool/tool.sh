# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the tests of the tool share.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib/tap.sh"

PATH=$BUILD:$PATH
HELPERS=$BUILD/selftests/tool/helpers
MIB=$((1 << 20))

module_is_loaded() {
	[[ -d /proc/karena ]]
}

# start_and_wait PROGRAM...: starts it on karena so that its free pages stay, and sets pid.
start_and_wait() {
	local line
	mkfifo ready
	MALLOC_TRIM_THRESHOLD_=$((256 * MIB)) karena run "$@" >ready &
	# shellcheck disable=SC2034 # the caller reads it
	pid=$!
	read -r line <ready
	rm ready
	expect_equal ready "$line"
}

# hold NAME LIVE_MIB FREED_MIB
hold() {
	KARENA_OPTIONS=backend=${backend-device},delay=60min start_and_wait "$HELPERS/holder" "$@"
}

# is_resident_below MIB: process $pid, by the module's count.
is_resident_below() {
	(($(awk -v "pid=$pid" '$1 == pid { print $4 }' /proc/karena/heaps) < $1 * MIB))
}

# move_to_cgroup NAME PID...
move_to_cgroup() {
	local cgroup=/sys/fs/cgroup/$1 process
	mkdir -p "$cgroup"
	for process in "${@:2}"; do
		echo "$process" >"$cgroup/cgroup.procs"
	done
}

# Runs the tool without privileges, from a copy: the build directory may be private to root.
karena_as_nobody() {
	cp "$BUILD/karena" "$BUILD/libkarena.so" .
	setpriv --reuid 65534 --regid 65534 --clear-groups ./karena "$@"
}

# expect_refusal STATUS REGEX COMMAND...: it fails, and explains on standard error alone.
expect_refusal() {
	capture "${@:3}"
	expect_match "^karena: .*$2" "$err"
	expect_equal "$1:" "$status:$out"
}
