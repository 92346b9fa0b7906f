#!/bin/bash
# SPDX-License-Identifier: MIT
# Files that users have stored. Every release must read all of samples/ whole: add to
# that directory when a format changes, and never replace what is there.

# shellcheck source=selftests/profile/generated.sh
. "$(dirname "$0")/generated.sh"

PROFILE=$SAMPLES/shop-v1.pprof
DAY='144000 150 48000 100 246400 450'

test_trace() {
	expect_equal "$DAY" "$(totals "$SAMPLES/shop.trace")"
	expect_match '93.8K +66.7% +50  take_orders  shop\+0x' "$("$KARENA" report "$SAMPLES/shop.trace")"
}

test_profile_version_1() {
	expect_equal "$DAY" "$(totals "$PROFILE")"
	capture "$KARENA" report "$PROFILE"
	expect_match 'profile of process [0-9]+ shop' "$out"
	expect_match 'Memory over [0-9]+ ms.  140.6K \|' "$out"
	expect_match '93.8K +66.7% +50  take_orders  [^ ]*shop.c:[0-9]+. +from day ' "$out"
	expect_match ' 2.0K +93.8K +0B +93.8K +50 ' "$out"
}

test_profile_that_pprof_saved() {
	pprof -proto -output saved "$PROFILE" 2>/dev/null
	expect_equal "$("$KARENA" report - <"$PROFILE")" "$("$KARENA" report - <saved)"
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile other "$SHOP" day
	pprof -proto -output merged "$PROFILE" other 2>/dev/null
	expect_equal '288000 300 96000 200 492800 900' "$(totals merged)"
	expect_match 'merged profiles' "$("$KARENA" report merged)"
}

test_profile_cut_short() {
	local bytes
	for ((bytes = $(wc -c <"$PROFILE") - 1; bytes > 1; bytes -= bytes % 7 + 1)); do
		head -c $bytes "$PROFILE" >heap
		expect_refusal 'not a complete pprof profile' report heap
	done
}

# repeat_bytes COUNT ESCAPES
repeat_bytes() {
	perl -e 'print eval(qq("$ARGV[1]")) x $ARGV[0]' "$@"
}

# A profile with function 1 and location 1, to which fields can be appended.
make_minimal_profile() {
	make_live_profile 'sample;0;0 0;f'
}

test_profile_past_a_limit() {
	local line='\x22\x02\x08\x01' sample='\x12\x06\x08\x02\x10\x01\x10\x01'
	{ make_minimal_profile && repeat_bytes 17000000 '\x68\x00'; } >heap
	expect_refusal 'too large: .* 16 million strings' report heap
	{ make_minimal_profile && repeat_bytes 63 '\x0a\x00'; } >heap
	expect_refusal 'too large: .* 64 sample types' report heap
	{ make_minimal_profile && printf '\x32\x80\x80\x80\x04' && repeat_bytes $((8 * MIB)) x; } >heap
	expect_refusal 'a field is over 4 MiB' report heap

	# Location 2 has 4,000 inlined frames.
	{ make_minimal_profile && printf '\x22\x82\x7d\x08\x02' && repeat_bytes 4000 "$line"; } >deep
	{ cat deep && repeat_bytes 7 "$sample"; } >heap
	expect_equal '7 7' "$(totals heap)"
	{ cat deep && repeat_bytes 70000 "$sample"; } >heap
	expect_refusal 'too large: .* 256 million frames' report heap
	{ cat deep && printf '\x12\x08\x08\x02\x08\x02\x10\x01\x10\x01'; } >heap
	expect_refusal 'too large: a stack has over 4096 frames' report heap
}

test_profile_of_a_later_version() {
	LC_ALL=C sed 's/#karena-profile 1/#karena-profile 9/' "$PROFILE" >heap
	expect_refusal 'version 9 needs a newer karena' report heap
}

tap_main "$@"
