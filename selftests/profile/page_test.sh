#!/bin/bash
# SPDX-License-Identifier: MIT
# `karena report --html`, in Chromium.

# shellcheck source=selftests/profile/generated.sh
. "$(dirname "$0")/generated.sh"

# load_page ARGUMENT...: sets out to what probe.js observes on the page of that report.
load_page() {
	{
		"$KARENA" report --html "$@"
		echo "<script>$(<"$SOURCE/selftests/profile/probe.js")</script>"
	} >page.html
	# Chromium's sandbox does not start for root, and this page is our own.
	capture chromium-headless-shell --no-sandbox --user-data-dir=browser --enable-logging=stderr \
		--disable-background-networking --window-size=1200,900 --dump-dom "file://$PWD/page.html"
	[[ $status == 0 && $err != *CONSOLE* ]] || fail "$err"
}

get_observed() {
	sed -n "s/^$1: //p" <<<"$out" | sed 's/&lt;/</g; s/&gt;/>/g; s/&amp;/\&/g'
}

test_profile() {
	load_page "$SAMPLES/shop-v1.pprof"
	expect_equal '140.6 KiB;46.9 KiB;240.6 KiB' "$(get_observed totals)"
	expect_match '^true 140.6 KiB after' "$(get_observed time)"
	expect_match '^take_orders[^|]*shop.c:[0-9]+← day ← main\|93.8 KiB\|50\|66.7%;load_catalogue' "$(get_observed sites)"
	expect_equal '512 B|46.9 KiB|100|33.3%;2 KiB|93.8 KiB|50|66.7%' "$(get_observed sizes)"
	expect_equal 'all=100 main=100 day=100 take_orders=67 load_catalogue=33' "$(get_observed bars)"
	expect_equal 'all=100 main=100 day=100 load_catalogue=100' "$(get_observed zoomed)"
	expect_equal 'take_orders 93.8 KiB match, 66.7%' "$(get_observed found)"
	expect_equal 'all=100 load_catalogue=100 day=100 main=100' "$(get_observed 'live, inverted')"
}

test_trace() {
	load_page "$SAMPLES/shop.trace"
	expect_equal 'true 140.6 KiB after 148 events' "$(get_observed time)"
	expect_equal 'all=100 shop=100 take_orders=67 load_catalogue=33' "$(get_observed bars)"
}

test_fragmentation_view() {
	make_service_profiles
	load_page --fragmentation new
	expect_equal 'Free but pinned100.0 MiB' "$(get_observed view)"
	expect_equal 'all=100 main=100 new_session=90 audit_log=8 cache_put=2' "$(get_observed bars)"
	expect_match '^new_sessions.c:10← main\|90.0 MiB\|6.0 MiB\|24,576\|90.0%;audit_log' "$(get_observed sites)"
	expect_equal 'true 417.0 MiB live, 520.0 MiB RSS after 0.0 s' "$(get_observed time)"
	expect_equal 'live=80 rss=100, then live=100 rss=0' "$(get_observed heights)"
}

test_comparison_view() {
	make_service_profiles
	load_page --base old new
	expect_equal 'old → new · karena report' "$(get_observed title)"
	expect_match '^Growth~.{1,3}−11.0 MiB± ' "$(get_observed view)"
	expect_match '^audit_log[^|]*\|\+7.0 MiB\|± 2.8 MiB\|1.0 MiB\|8.0 MiB;cache_put[^|]*\|~.{1,3}\+12.0 MiB\|.*;warm_up[^|]*\|−30.0 MiB' \
		"$(get_observed sites)"
	expect_equal 'audit_log' "$(get_observed grown)"
}

test_profile_with_one_value() {
	make_profile 'type;alloc_space;bytes' 'sample;0;3072;f^;g;main' 'sample;0;1024;malloc^;g;main' >heap
	load_page heap
	expect_equal '4.0 KiB' "$(get_observed totals)"
	expect_equal 'all=100 main=100 g=100 f=75' "$(get_observed bars)"
	expect_equal 'all=100 f=75 g=25 g=75 main=25 main=75' "$(get_observed 'live, inverted')"
}

# The complete tree has over 500,000 nodes. The one large stack must survive pruning in full.
test_large_tree_is_pruned() {
	make_live_profile 'random;20000;40;0;1 1000' "sample;0;1 20000000;innermost;$(seq -s ';' 99);take_orders;day;main" >heap
	load_page heap
	expect_match '^The graph has the 40,000 largest calls' "$(get_observed pruned)"
	expect_match '^all=100 main=50 .* day=50 .* take_orders=50 ' "$(get_observed bars)"
	expect_equal innermost "$(get_observed 'last row')"
	expect_equal 'take_orders at least 19.1 MiB match, 50.0%' "$(get_observed found)"
}

test_names_stay_text() {
	local name='<img src=x onerror="alert">&amp;\é'
	printf '@ <!--<script>\xff:(</script>%s+1)[0x1] + 0x10 0x20\n' "$name" >"$name"
	load_page --full-names "$name"
	expect_equal "$name · karena report" "$(get_observed title)"
	expect_equal "all=100 <!--<script>�=100 </script>$name=100" "$(get_observed bars)"
	expect_equal '0 5 0' "$(get_observed foreign)"
}

tap_main "$@"
