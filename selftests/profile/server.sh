# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# Runs helpers/server.c, and reads the profiles that are taken of it.

# shellcheck source=selftests/profile/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

SERVER=$BUILD/selftests/profile/helpers/server
PLUGINS=$BUILD/selftests/profile

# start_server COMMAND...: sets pid once the command has printed "ready". Descriptor 3 is its input.
start_server() {
	rm -f input output
	mkfifo input
	"$@" <input >output &
	pid=$!
	exec 3>input
	wait_for_output ready
}

wait_for_output() {
	local tries
	for ((tries = 0; tries < 9000; tries++)); do
		grep -qx "$1" output && return
		kill -0 "$pid" 2>/dev/null || break
		sleep 0.01
	done
	fail "the server has not printed '$1'"
}

# Ends the server's current wait or serve step, and waits for its success.
finish_server() {
	exec 3>&-
	wait "$pid"
}

# get_flat FILE TYPE FUNCTION: what pprof says that the function allocated itself.
get_flat() {
	pprof -top -unit=B -nodefraction=0 -sample_index="$2" "$1" |
		awk -v name="$3" '$6 == name { sum += $1 } END { printf "%.0f\n", sum }'
}

# expect_near PERCENT EXPECTED ESTIMATE
expect_near() {
	((100 * $3 >= (100 - $1) * $2 && 100 * $3 <= (100 + $1) * $2)) ||
		fail "line ${BASH_LINENO[0]}: $3 is not within $1% of $2"
}

# has_site FILE REGEX: the report has a match, with one space for each run of white space.
has_site() {
	[[ $("$KARENA" report --depth 8 "$1" | tr -s ' \n' ' ') =~ $2 ]]
}

# get_variable_address NAME: of a variable of the library, in the server.
get_variable_address() {
	local base offset
	base=$(awk -F - '/libkarena/ { print $1; exit }' "/proc/$pid/maps")
	offset=$(nm "$BUILD/libkarena.so" | awk -v name="$1" '$3 == name { print $1 }')
	echo $((0x$base + 0x$offset))
}

# With no mode on, every call takes the paths of a process that has never sampled.
has_no_mode() {
	[[ $(od -An -tu4 -N4 < <(dd if="/proc/$pid/mem" bs=4 count=1 iflag=skip_bytes status=none \
		skip="$(get_variable_address debug_modes)")) -eq 0 ]]
}

has_mode() {
	! has_no_mode
}

# The tool is no ancestor of the server, so Yama may deny it what the test's shell has.
require_memory_access() {
	local scope=/proc/sys/kernel/yama/ptrace_scope
	[[ ! -e $scope || $(<$scope) == 0 || ($EUID == 0 && $(<$scope) != 3) ]] ||
		skip 'Yama denies access to memory'
}
