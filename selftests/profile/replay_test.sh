#!/bin/bash
# SPDX-License-Identifier: MIT
# karena replay.

# shellcheck source=selftests/profile/common.sh
. "$(dirname "$0")/common.sh"

# holes COUNT: leaves so many small holes, and then asks for as many blocks that fit none.
holes() {
	awk -v count="$1" 'BEGIN {
		for (i = 1; i <= 2 * count; i++) printf "+ 0x%x 0x100\n", 16 * i
		for (i = 1; i <= 2 * count; i += 2) printf "- 0x%x\n", 16 * i
		for (i = 1; i <= 2 * count; i += 2) printf "+ 0x%x 0x200\n", 16 * i
	}'
}

rows() {
	awk 'NR > 4 { print $1 }' <<<"$out" | xargs
}

test_chooses_rows() {
	capture "$KARENA" replay "$SAMPLES/shop.trace"
	expect_equal '0 malloc glibc-malloc segregated' "$status $(rows)"
	capture "$KARENA" replay --deferred --policy LIFO_best - <"$SAMPLES/shop.trace"
	expect_equal '0 malloc glibc-malloc lifo-best' "$status $(rows)"
	expect_refusal "no policy 'worst'" replay --policy worst "$SAMPLES/shop.trace"
	expect_refusal 'no allocation' replay - <<<'= Start'
}

# 768 bytes are live for every 1024 that a heap must span, less its tags and records.
test_utilisation_of_every_policy() {
	local name rate utilisation
	holes 2000 >trace
	capture "$KARENA" replay --policy all trace
	expect_equal 0 "$status"
	expect_match '1536000 bytes' "$out"
	expect_equal 10 "$(rows | wc -w)"
	while read -r name rate _ utilisation; do
		((rate > 0)) || fail "$name: $rate operations a second"
		[[ $name == malloc ]] && continue
		expect_match '^(6[5-9]|7[0-4])\.[0-9]%$' "$utilisation"
		[[ $name == glibc-malloc ]] || expect_match " $name" "$("$KARENA" replay --help)"
	done < <(tail -n +5 <<<"$out")
}

test_slow_policy_shows_progress() {
	holes 200000 >trace
	capture "$KARENA" replay --policy implicit --seconds 2.01 trace
	expect_equal 0 "$status"
	expect_match 'implicit: [0-9.]+% after' "$err"
	expect_match 'implicit +[0-9]+ +stopped after [0-9]+ events' "$out"
}

test_block_too_large_for_the_machine() {
	printf '+ 0x10 0x10\n+ 0x20 0xffffffffffff\n' >trace
	capture "$KARENA" replay trace
	expect_equal 1 "$status"
	expect_equal 3 "$(grep -c 'out of memory at event 2' <<<"$out")"
}

tap_main "$@"
