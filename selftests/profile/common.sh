# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# What the tests of profiles and traces share.

# shellcheck source=selftests/lib/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib/tap.sh"

SAMPLES=$SOURCE/selftests/profile/samples
SHOP=$BUILD/selftests/profile/helpers/shop
KARENA=$BUILD/karena

# totals FILE: the bytes and blocks at the peak, live at the end and allocated in all.
totals() {
	"$KARENA" report "$1" | sed -nE 's/.* ([0-9]+) bytes in ([0-9]+) blocks?$/\1 \2/p' | xargs
}

# expect_refusal REGEX ARGUMENT...: the tool fails with that message, and prints nothing else.
expect_refusal() {
	capture "$KARENA" "${@:2}"
	expect_match "^karena: .*$1" "$err"
	expect_equal '' "$out"
	((status == 1 || status == 2)) || fail "status $status for '$1'"
}

pprof() {
	/usr/lib/go-1.19/bin/go tool pprof "$@"
}
