#!/bin/bash
# SPDX-License-Identifier: MIT
# How `karena report` reads traces: every form of line, and files as people keep them.

# shellcheck source=selftests/profile/common.sh
. "$(dirname "$0")/common.sh"

# Live after each event: 16, 16, 48, 288, 32, 96, 80.
every_form() {
	cat <<-'END'
		= Start
		@ ./shop:(main+1b)[0x11b4] + 0x5a0 0x10
		@ ./shop:[0x11c2] + 0x5c0 0
		@ [0x7f00] + 0x5e0 0x20
		@ ./shop:(main-4)[0x1190] + (nil) 0x7fffffffffffffff
		@ /my [old] shop/lib.so:(grow+0x9)[0x1109] < 0x5a0
		@ /my [old] shop/lib.so:(grow+0x9)[0x1109] > 0x700 0x100
		@ ./shop:[0x11d0] ! 0x700 0x7fffffffffffffff
		@ ./shop:[0x11d0] ! (nil) 0x7fffffffffffffff
		- 0x700
		- 0x100
		- (nil)
		< 0x200
		> 0x900 0x40
		< 0x5e0
		> 0x5e0 0x10
		= End
	END
}
EVERY_FORM='288 3 80 3 384 6'

test_every_form_of_line() {
	every_form >trace
	expect_equal "$EVERY_FORM" "$(totals trace)"
	capture "$KARENA" report trace
	expect_equal '' "$err"
	expect_match 'trace of 7 events \(frees of unknown blocks: 2, failed calls: 3\)' "$out"
	expect_match '256B +88.9% +1  grow  lib.so\+0x1109' "$out"
}

test_as_people_save_it() {
	local edit
	for edit in 's/$/\r/' G 's/ /  \t/g; s/^/ /; s/$/ /' 's/.*/\U&/' '1s/^/\xef\xbb\xbf/' '/^=/d'; do
		every_form | sed "$edit" >trace
		expect_equal "$EVERY_FORM" "$(totals trace)"
	done
	expect_equal "$EVERY_FORM" "$(every_form | gzip | totals -)"
}

test_cut_at_any_byte() {
	local bytes whole
	whole=$(every_form)
	for ((bytes = 7; bytes < ${#whole}; bytes += 3)); do
		printf %s "${whole:0:bytes}" >trace
		capture "$KARENA" report trace
		expect_equal 0 "$status"
		[[ ${whole:bytes-1:1} == $'\n' || $bytes == 7 ]] || expect_match 'cut off' "$err"
	done
}

test_cut_before_the_filling_of_a_killed_writer() {
	printf '+ 0x8 0x8\n@ ./sh' >trace
	printf '%300000s' '' | tr ' ' '\n' >>trace
	capture "$KARENA" report trace
	expect_match '^0 .*last line is cut off.* 8 bytes in 1 block' "$status $err $out"
}

test_damaged_line_is_named() {
	local line
	for line in '+ 0x10' '+ 0x10 32' '+ 0x10 0x' '+ 0x10 0x2g' '- 0x10 0x20' '* 0x10' '= Stop' \
		'@ ./shop + 0x10 0x20' '> 0x10 0x20' '+ 0x10000000000000000 0x1' '+ 0x10 0xffffffffffffff' \
		'@ a:[0x1] + 0x10 0x20@ a:[0x2] - 0x10' "@ $(printf %70000s x):[0x1] - 0x10"; do
		printf '= Start\n\n+ 0x8 0x8\n%s\n- 0x8\n' "$line" >trace
		expect_refusal 'trace: line 4: ' report trace
		expect_refusal 'trace: line 4: ' replay trace
	done
	printf '< 0x8\n- 0x8\n' >trace
	expect_refusal "line 2: expected '>" report trace
}

test_other_files_are_refused() {
	expect_refusal 'absent: No such file' report absent
	expect_refusal 'Is a directory' report .
	expect_refusal 'empty' report /dev/null
	expect_refusal 'binary' replay /dev/zero
	every_form | tr '\n' '\r' >trace
	expect_refusal 'CR alone' report trace
	cat "$SAMPLES/shop.trace"{,} | tr '\n' '\r' >trace
	expect_refusal 'CR alone' report trace
	every_form | iconv -t UTF-16 >trace
	expect_refusal 'UTF-16' report trace
	every_form | gzip | head -c -20 >trace
	expect_refusal 'cut off' report trace
	expect_refusal 'an ELF program' report "$KARENA"
	expect_refusal 'not a trace, and not a complete pprof profile' report /dev/zero
}

# One thread has freed 0x10 and another has got it, but the second writes its line first.
test_lines_of_threads_out_of_order() {
	printf '%s\n' '+ 0x10 0x1' '+ 0x10 0x2' '+ 0x10 0x4' '- 0x10' '- 0x10' >trace
	expect_equal '7 3 4 1 7 3' "$(totals trace)"
}

test_many_blocks_against_a_model() {
	awk 'BEGIN {
		srand(1)
		for (i = 0; i < 300000; i++) {
			at = 16 * int(1 + rand() * 50000)
			if (at in size) {
				printf "- 0x%x\n", at
				live -= size[at]; blocks--
				delete size[at]
			} else {
				printf "+ 0x%x 0x%x\n", at, size[at] = int(rand() * 999)
				live += size[at]; blocks++; all += size[at]; calls++
				if (live > peak) { peak = live; peak_blocks = blocks }
			}
		}
		print peak, peak_blocks, live, blocks, all, calls >"expected"
	}' >trace
	expect_equal "$(<expected)" "$(totals trace)"
}

test_cxx_names_are_readable() {
	capture "$KARENA" report - <<<'@ ./a:(_ZN4shop4openEi+1)[0x1] + 0x10 0x20'
	expect_match 'shop::open\(int\)  a\+0x1' "$out"
}

# Each parameter is a template of two of the one before.
test_cxx_names_have_a_bound() {
	local symbol=_Z1f1p1AIS_S_E digit
	for digit in {1..9} {A..Z}; do
		symbol+=S0_IS${digit}_S${digit}_E
		[[ $digit != A ]] || printf '@ a:(%s+1)[0x1] + 0x10 0x20\n' "$symbol" >trace
	done
	printf '@ a:(%s+1)[0x1] + 0x20 0x10\n' "$symbol" >>trace
	capture timeout 60 "$KARENA" report --full-names trace
	expect_match '^0 karena: trace: .* too long to demangle' "$status $err"
	expect_match "f\(p, A<p, p>, .* $symbol " "$out"
	expect_equal 4096 "$(grep -o -m 1 'f(p.*  a+' <<<"$out" | awk '{ print length - 4 }')"
}

test_names_stay_text_in_a_terminal() {
	printf '@ ./a\033[2Jb:(f\033]0;x\a+1)[0x1] + 0x10 0x20\n' >trace
	capture "$KARENA" report trace
	expect_match 'f\\033]0;x\\007  a\\033\[2Jb' "$out"
}

tap_main "$@"
