# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# What the tests of the debugging modes share.

# shellcheck source=selftests/lib/tap.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/tap.sh"

KARENA=$BUILD/karena
HELPERS=$BUILD/selftests/debug/helpers
MISTAKES=$HELPERS/mistakes
ABORTED=134
FAULTED=139
ulimit -c 0

# commit MISTAKE [OPTION...]
commit() {
	capture "$KARENA" run "${@:2}" "$MISTAKES" "$1"
}

# place FUNCTION MARK: a pattern for the frame on the line that has the comment MARK.
place() {
	echo "karena:     $1 at [^ ]*mistakes.c:$(grep -nF "/* $2 */" "$SOURCE/selftests/debug/helpers/mistakes.c" | cut -d: -f1)"
}

# expect_stop STATUS PATTERN: the first line of the report starts so.
expect_stop() {
	expect_match "^karena: $2" "$err"
	expect_equal "$1" "$status"
}

expect_silence() {
	expect_equal "0 " "$status $err"
}
