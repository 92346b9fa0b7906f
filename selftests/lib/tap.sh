# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# TAP for tests written in bash. Source it, define functions named test_*, and end with tap_main.
# Each runs in a subshell under `set -e`, in an empty directory of its own.
# SOURCE and BUILD are the absolute paths of the source tree and the build directory.

SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
BUILD=$(cd "$SOURCE" && realpath "${BUILD:-build}")
TAP_SKIP=4

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# The status alone does not make a skip: sed and jq, among others, fail with the same one.
skip() {
	printf '%s\n' "$*" >"$tap_work/.skipped"
	exit $TAP_SKIP
}

# skip_program REASON: in place of tap_main.
skip_program() {
	echo "1..0 # SKIP $*"
	exit $TAP_SKIP
}

in_guest() {
	[[ -v TEST_GUEST ]]
}

# capture COMMAND...: runs it, and sets status, out and err.
# shellcheck disable=SC2034 # the caller reads them
capture() {
	status=0
	"$@" >.out 2>.err || status=$?
	out=$(<.out)
	err=$(<.err)
}

# expect_equal EXPECTED SEEN
expect_equal() {
	[[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: expected '$1', got '$2'"
}

# expect_match REGEX TEXT
expect_match() {
	[[ $2 =~ $1 ]] || fail "line ${BASH_LINENO[0]}: no match for '$1' in '$2'"
}

# wait_until COMMAND...: repeats it until it succeeds, for at least 90 seconds.
wait_until() {
	local tries
	for ((tries = 0; tries < 900; tries++)); do
		"$@" && return
		sleep 0.1
	done
	fail "line ${BASH_LINENO[0]}: never true: $*"
}

tap_end_jobs() {
	local pid
	for pid in $(jobs -p); do
		kill -KILL "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done
}

# tap_run FUNCTION DIRECTORY
tap_run() (
	set -eE
	trap 'echo "line $LINENO: status $? from: $BASH_COMMAND" >&2' ERR
	trap tap_end_jobs EXIT
	cd "$2"
	"$1"
)

# tap_main [NAME...]: runs the named tests, or all. Returns TAP_SKIP if each of them skips.
tap_main() {
	local names=("$@") name number=0 result=0 skip_count=0 tap_work tap_status
	((${#names[@]})) || mapfile -t names < <(compgen -A function test_)
	tap_work=$(mktemp -d)
	chmod 755 "$tap_work"
	printf 'TAP version 13\n1..%d\n' ${#names[@]}
	for name in "${names[@]#test_}"; do
		number=$((number + 1))
		mkdir "$tap_work/$name"
		: >"$tap_work/.skipped"
		# Not in a condition, where bash would ignore `set -e`.
		tap_run "test_$name" "$tap_work/$name" >"$tap_work/.log" 2>&1
		tap_status=$?
		if ((tap_status == 0)); then
			echo "ok $number $name"
		elif ((tap_status == TAP_SKIP)) && [[ -s $tap_work/.skipped ]]; then
			echo "ok $number $name # SKIP $(<"$tap_work/.skipped")"
			skip_count=$((skip_count + 1))
		else
			# awk ends the last line, which would otherwise swallow the result.
			awk '{ print "# " $0 }' "$tap_work/.log"
			echo "not ok $number $name"
			result=1
		fi
	done
	rm -rf "$tap_work"
	((skip_count == 0 || skip_count < number)) || result=$TAP_SKIP
	return $result
}
