#!/bin/bash
# SPDX-License-Identifier: MIT
# Other tools' profiles, and the files that `karena report` names and refuses.

# shellcheck source=selftests/profile/generated.sh
. "$(dirname "$0")/generated.sh"

test_profile_of_a_go_program() {
	cat >heap.go <<-'END'
		package main

		import ("os"; "runtime"; "runtime/pprof"; "strings")

		var labels [100]string

		func addLabel(i int) { labels[i] = strings.Repeat("x", 4096) }

		func main() {
			runtime.MemProfileRate = 1
			for i := range labels { addLabel(i) }
			runtime.GC()
			pprof.Lookup(os.Args[1]).WriteTo(os.Stdout, 0)
		}
	END
	GOCACHE=$PWD/cache GOFLAGS='' /usr/lib/go-1.19/bin/go build -o program heap.go
	./program heap >compressed
	gzip -dc <compressed >plain
	local file filter='.rankings.live[] | select(.stack[0].function == "main.addLabel") | .live[], .stack[0].line'
	for file in compressed plain; do
		expect_equal '409600 100 7' "$(query_report "$filter" --top 100 $file)"
	done
	expect_equal 'allocated live' "$(query_report '.totals | keys[]' plain)"
	./program goroutine >goroutines
	expect_refusal 'profile of goroutine/count is not a heap profile' report goroutines
}

test_gperftools_profile_that_pprof_converted() {
	cat >text <<-'END'
		heap profile: 3: 700 [5: 900] @ heapprofile
		2: 200 [4: 400] @ 0x401235 0x402001
		1: 500 [1: 500] @ 0x401301 0x402001

		MAPPED_LIBRARIES:
		00400000-00403000 r-xp 00000000 00:00 0 /absent/shop
	END
	expect_refusal 'text format of gperftools or Go.*pprof -proto' report text
	pprof -proto -symbolize=none -output heap text 2>/dev/null
	expect_equal '700 3 900 5' "$(totals heap)"
	expect_equal '500 shop+0x1300 200 shop+0x1234' \
		"$(query_report '.rankings.live[] | .live.bytes, .stack[0].function' heap)"
}

test_profile_with_few_sample_types() {
	make_profile 'type;inuse_space;bytes' 'type;other;count' 'sample;0;4096 7;f' >heap
	expect_match 'live at the end +4.0K  4096 bytes.*100.0% +-  f  0x1000$' "$("$KARENA" report heap)"
	make_profile 'type;objects;count' 'type;space;bytes' 'sample;0;2 100;f' >heap
	expect_equal '100 2 64' "$(query_report '.totals.live[], .sizes[].max_bytes' heap)"
}

test_fields_in_any_order() {
	make_profile 'sample;0;2 100;f^;g;h' 'type;inuse_objects;count' 'type;inuse_space;bytes' >heap
	expect_equal '100 f g h' "$(query_report '.rankings.live[] | .live.bytes, .stack[].function' heap)"
}

test_pprof_reads_generated_profiles_alike() {
	make_service_profiles
	expect_match ' 90MB +90.00% +new_session' "$(pprof -top -sample_index=pinned_space new)"
	pprof -proto -output saved new 2>/dev/null
	expect_equal "$("$KARENA" report --fragmentation - <new)" "$("$KARENA" report --fragmentation - <saved)"
}

test_empty_heap_needs_the_gzip_trailer() {
	make_live_profile >heap
	expect_refusal 'not a complete pprof profile: it has no samples' report heap
	expect_equal '0 0' "$(gzip <heap | totals -)"
	make_live_profile 'random;100;10;0;1 1' | gzip | head -c -6 >heap
	expect_refusal 'compressed data is damaged or cut off' report heap
}

test_invalid_profiles_are_refused() {
	local expected sample
	while IFS='|' read -r expected sample; do
		make_live_profile "$sample" "$sample" >heap
		expect_refusal "$expected" report heap
	done <<-END
		negative values|sample;0;1 -5;f
		wrong number of values|sample;0;1;f
		totals overflow|sample;0;1 $((1 << 62));f
		space is in kilobytes|type;alloc_space;kilobytes
	END
	while IFS='|' read -r expected sample; do
		{ make_live_profile 'sample;0;1 1;f' && printf %b "$sample"; } >heap
		expect_refusal "$expected" report heap
	done <<-'END'
		missing location|\x12\x06\x08\x09\x10\x01\x10\x01
		missing function|\x22\x06\x08\x02\x22\x02\x08\x09
		two locations have the same id|\x22\x02\x08\x01
		string index is out of range|\x68\x7f
		a field is malformed|\x12\x02\x0a\x05
		invalid wire type|\x0f
	END
}

test_unreadable_formats_are_named() {
	local expected start command
	while IFS='|' read -r expected start; do
		printf '%b and so on\n' "$start" >file
		for command in report replay; do
			expect_refusal "file: the file is .*$expected" $command file
		done
	done <<-'END'
		compressed with zstd.*zstd -dc|\x28\xb5\x2f\xfd
		compressed with xz|\xfd7zXZ\x00
		compressed with bzip2|BZh91AY
		compressed with lz4|\x04\x22\x4d\x18
		zip archive|PK\x03\x04
		jemalloc's own format|heap_v2/524288
		Massif|desc: (none)
		JSON|{"dhatFileVersion":2
	END
	gzip <"$SAMPLES/shop.trace" | gzip >file
	expect_refusal 'gzip twice' report file
}

tap_main "$@"
