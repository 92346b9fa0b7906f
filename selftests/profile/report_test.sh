#!/bin/bash
# SPDX-License-Identifier: MIT
# The fragmentation report, the comparison and their JSON, on generated profiles.

# shellcheck source=selftests/profile/generated.sh
. "$(dirname "$0")/generated.sh"

GROWTH='.rankings.growth[] | .stack[0].function, .growth.bytes / 1048576, .growth.significant'

test_fragmentation_ranks_pinned_bytes() {
	make_service_profiles
	capture "$KARENA" report --fragmentation --top 2 new
	expect_match 'free but pinned +100.0M .*live at the end +406.0M .*RSS at the end +520.0M' "$out"
	expect_match 'allocated by. +90.0M +90.0% +6.0M +24576  new_session  s.c:10. +from main' "$out"
	expect_match ' 8.0M +8.0% .* audit_log .* 2.0M +2.0% +all others' "$out"
	expect_match ' 256B +90.0M +6.0M  #{21}' "$out"
	expect_equal 'fragmentation new_session 90 audit_log 8 cache_put 2' "$(query_report \
		'.report, (.rankings.pinned[] | .stack[0].function, .pinned.bytes / 1048576)' --fragmentation new)"
}

test_fragmentation_needs_pinned_space() {
	local file
	for file in shop-v1.pprof shop.trace; do
		expect_refusal 'needs the sample type pinned_space' report --fragmentation "$SAMPLES/$file"
	done
	make_karena_profile "$(format_sample 64 1 1 0 main)" >heap
	expect_match 'No sampled block pins' "$("$KARENA" report --fragmentation heap)"
}

test_comparison_ranks_significant_growth_first() {
	make_service_profiles
	expect_equal 'audit_log 7 true cache_put 12 false' "$(query_report "$GROWTH" --base old new)"
	capture "$KARENA" report --base old new
	expect_match 'live before +417.0M .*live after +406.0M .*change +~-11.0M ' "$out"
	expect_match 'Largest growth.*allocated by. +\+7.0M +2.8M +1.0M +8.0M  audit_log ' "$out"
	expect_match ' ~\+12.0M +29.4M +380.0M +392.0M  cache_put  s.c:9. +from main  s.c:18' "$out"
	expect_match 'Largest shrinkage.* -30.0M +5.8M +30.0M +0B  warm_up' "$out"
	expect_equal 'warm_up 30 true' "$(query_report "$GROWTH" --base new old)"
	expect_match 'No site has grown' "$("$KARENA" report --base new new)"
}

# 1 GiB has an error of 3 * sqrt(1 GiB * 128 KiB) = 34 MiB in each profile. Within one session
# those samples cancel, and only the 8 MiB that are new have an error: 3 MiB.
test_samples_of_one_session_cancel() {
	local filter='.same_session, (.totals.growth | (.error_bytes / 1048576 | round), .significant)'
	local grown process start
	grown=$(format_sample 64 1032 1032 0 leak)
	make_karena_profile 'comment;#process 1 a' 'time;5000;9000' "$(format_sample 64 1024 1024 0 leak)" >old
	make_karena_profile 'comment;#process 1 a' 'time;5001;20000' "$grown" >new
	expect_equal 'true 3 true' "$(query_report "$filter" --base old new)"
	while read -r process start; do
		make_karena_profile "comment;#process $process a" "time;$start;20000" "$grown" >new
		expect_equal 'false 48 false' "$(query_report "$filter" --base old new)"
	done <<<$'2 5000\n1 7000'
}

test_error_depends_on_block_size_and_sample_count() {
	make_karena_profile >old
	make_karena_profile "$(format_sample $((8 * MIB)) 8 8 0 large)" "$(format_sample 64 1 1 0 small)" \
		"sample;64;1 $((4 * MIB)) 65536 $((4 * MIB)) 0 0 0 1;one_heavy_sample" >new
	expect_equal 'large 8 true one_heavy_sample 4 false small 1 false' \
		"$(query_report "$GROWTH" --base old new)"
}

test_comparison_warns_if_sampling_restarted() {
	local sample
	sample=$(format_sample 64 8 8 0 leak)
	make_karena_profile 'comment;#process 1 a' 'time;5000;9000' "$sample" >old
	make_karena_profile 'comment;#process 1 a' 'time;5000;70000' "$sample" >continued
	make_karena_profile 'comment;#process 1 a' 'time;65000;9000' "$sample" >restarted
	capture "$KARENA" report --base old continued
	expect_equal 0 "$status$err"
	capture "$KARENA" report --base old restarted
	expect_match '^0 karena: sampling restarted after old, so restarted lacks' "$status $err"
}

test_comparison_without_an_interval() {
	make_live_profile 'sample;0;1 100;f' >old
	make_live_profile 'sample;0;1 300;f' >new
	expect_equal '{"bytes":200}' "$(query_report .totals.growth --base old new)"
	expect_match '\+200B +- +100B +300B  f.*error is unknown' "$("$KARENA" report --base old new)"
}

test_comparison_of_traces_is_exact() {
	echo '@ a:(f+1)[0x1] + 0x10 0x20' >old
	echo '@ a:(f+5)[0x5] + 0x10 0x21' >new
	expect_equal '{"bytes":1,"error_bytes":0,"significant":true}' \
		"$(query_report '.rankings.growth[].growth' --base - new <old)"
}

test_invalid_comparisons_are_refused() {
	local profile=$SAMPLES/shop-v1.pprof
	make_profile 'type;alloc_space;bytes' 'sample;0;5;f' >allocations
	expect_refusal 'allocations: --base compares live bytes' report --base allocations "$profile"
	expect_refusal 'not one of each' report --base "$SAMPLES/shop.trace" "$profile"
	expect_refusal 'absent: No such file' report --base absent "$profile"
	expect_refusal 'two files' report --base "$profile"
	expect_refusal 'only one file can be standard input' report --base - -
	expect_refusal 'either --base or --fragmentation' report --fragmentation --base a b
	expect_refusal 'either --html or --json' report --html --json a
	expect_refusal '--depth takes a positive number' report --depth 0 a
}

test_summary_as_json() {
	expect_equal 'summary pprof ms 144000 150 48000 100 246400 450' "$(query_report \
		'.report, .file.format, .file.time_unit, .totals[][]' "$SAMPLES/shop-v1.pprof")"
	expect_equal 'take_orders 96000 {"function":"take_orders","address":"shop+0x' "$(query_report \
		'.rankings.peak[0] | .stack[0].function, .peak.bytes, .stack[0]' "$SAMPLES/shop.trace" | cut -c -62)"
	make_service_profiles
	expect_equal '{"function":"cache_put","file":"s.c","line":9} 128 256 2048' \
		"$(query_report '.rankings.live[0].stack[0], .sizes[].max_bytes' new)"
}

test_rss_series() {
	make_service_profiles
	expect_equal '32000 520 520' "$(query_report '.file.rss | .step, .bytes[] / 1048576' new)"
	expect_match 'Memory over 63000 ms.  417.0M .*RSS over 63000 ms.  520.0M \|#{64}\|' "$("$KARENA" report new)"
	make_karena_profile 'comment;#rss 0 1' >heap
	expect_refusal 'a timeline has no step' report heap
}

test_depth_identifies_a_site() {
	make_live_profile 'sample;0;1 3;f;g;a' 'sample;0;1 2;f;g;b' 'sample;0;1 4;h;g;a' 'sample;0;1 1' >heap
	local filter='.rankings.live[] | .live.bytes, (.stack | map(.function) | join("<"))'
	expect_equal '4 h<g<a 3 f<g<a 2 f<g<b 1 (no stack)' "$(query_report "$filter" heap)"
	expect_equal '5 f<g 4 h<g' "$(query_report "$filter" --depth 2 --top 2 heap)"
}

test_names_stay_text_in_json() {
	make_live_profile $'sample;0;1 1;a"\\\e\x7f\xc2\x9b\xff\xc3\xa9' >heap
	expect_match '"a\\"\\\\\\u001b\\u007f\\u009b'$'\xef\xbf\xbd\xc3\xa9''"' "$("$KARENA" report --json heap)"
}

# get_peak_rss_mib COMMAND...
get_peak_rss_mib() {
	python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("output", "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)' "$@"
}

# Each file's stacks take over 100 MiB, so the limit holds only if they are not in memory together.
test_400000_deep_stacks_fit_in_300_mib() {
	local peak_mib
	make_live_profile 'random;400000;128;0;1 1000' >heap
	peak_mib=$(get_peak_rss_mib "$KARENA" report --html --base heap heap)
	((peak_mib < 300)) || fail "the peak RSS is $peak_mib MiB"
	(($(wc -c <output) < 8 * MIB)) || fail "the page has $(wc -c <output) bytes"
	expect_match '"live":\{"bytes":400000000,"blocks":400000\}' "$(grep '^{"report"' output)"
	# A node ends in its growth and that figure's error.
	expect_equal '80000 0' "$(awk -F , '/^\[[0-9]/ { count++; grown += $(NF - 1) != 0 }
		END { print count, grown }' output)"
}

tap_main "$@"
