#!/bin/bash
# SPDX-License-Identifier: MIT
# The calls that start, stop and write a profile, and the files that a process leaves.

# shellcheck source=selftests/profile/server.sh
. "$(dirname "$0")/server.sh"

test_only_the_time_between_start_and_stop_is_sampled() {
	"$SERVER" keep=5 start=1 keep=20 stop keep=7 set=sample=1 keep=3 set=sample=off keep=9 write=heap
	expect_equal '23000 23 23000 23 23000 23' "$(totals heap)"
}

test_sampled_blocks_are_freed_and_resized_after_a_stop() {
	"$SERVER" start=1 keep=20 stop resize write=resized free start=1 keep=10 resize stop write=live \
		free write=freed
	expect_equal '20000 20 0 0 20000 20' "$(totals resized)"
	expect_equal '118000 10 118000 10 148000 40' "$(totals live)"
	expect_equal '118000 10 0 0 148000 40' "$(totals freed)"
}

test_stop_leaves_no_mode_on() {
	require_memory_access
	start_server "$SERVER" start=1 keep=20 print=ready wait stop write=heap print=stopped wait free
	has_mode
	echo >&3
	wait_for_output stopped
	has_no_mode
	finish_server
}

test_mallctl() {
	KARENA_OPTIONS=sample=1 "$SERVER" keep=5 prof_active=1 keep=20 prof_active=0 keep=7 prof_dump=heap
	expect_equal '20000 20 20000 20 20000 20' "$(totals heap)"
}

# The blocks from before a reset are freed after it.
test_prof_reset_discards_the_samples() {
	KARENA_OPTIONS=sample=1 "$SERVER" prof_reset prof_active=1 keep=20 prof_reset free keep=7 \
		prof_dump=active prof_active=0 prof_reset keep=3 prof_dump=stopped
	expect_equal '7000 7 7000 7 7000 7' "$(totals active)"
	expect_equal '0 0 0 0 0 0' "$(totals stopped)"
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap "$SERVER" keep=20 prof_reset keep=7 end=_exit
	expect_equal '7000 7 7000 7 7000 7' "$(totals heap)"
}

# The heap leaves its hooks after the stop, and gets them again as it grows.
test_explicit_heap_over_a_stop() {
	"$SERVER" start=1 heap=10 stop heap=20 write=stopped start=1 heap=20000 write=restarted
	expect_equal '10000 10 0 0 10000 10' "$(totals stopped)"
	(($(get_flat restarted inuse_space use_explicit_heap) > 10000000))
}

test_errors() {
	expect_equal 'ENODATA EINVAL ENOENT ENOSPC' "$("$SERVER" invalid_interval write=heap start=0 write \
		write=absent/heap write=/dev/full | xargs)"
	expect_refusal '--profile-peaks needs --profile' run --profile-peaks true
	expect_refusal "time with a unit.* not '30'" run --profile heap --profile-interval 30 true
}

test_toggling_among_threads_that_fork() {
	timeout 200 "$SERVER" toggle=100
	totals heap
}

test_unwinds_signal_frames_and_realigned_frames() {
	"$SERVER" start=1 odd_frames=100 write=heap
	capture pprof -traces heap
	[[ $(uname -m) == x86_64 ]] || skip 'the signal trampoline has no unwind table'
	expect_match 'keep_record.*allocate_in_handler.*call_from_aligned_frame.* main' "$out"
}

test_names_of_unloaded_libraries() {
	cp "$PLUGINS"/{first,other}_plugin.so .
	"$KARENA" run --profile heap "$SERVER" plugin=./first_plugin.so plugin=./other_plugin.so chdir=/
	expect_equal 300000 "$(get_flat heap inuse_space first_plugin)"
	expect_equal 300000 "$(get_flat heap inuse_space other_plugin)"
}

test_file_has_what_pprof_requires() {
	local build_id
	build_id=$(readelf -n "$SERVER" | awk '/Build ID/ { print $3 }')
	"$KARENA" run --profile heap "$SERVER" plugin="$PLUGINS/first_plugin.so"
	gzip -t <heap
	expect_match $'Mappings\n1: [^ ]+ '"$SERVER $build_id " "$(pprof -raw heap)"
	expect_match '#rss [0-9]+ [0-9 ]*[1-9]' "$(zcat <heap | tr -cd '[:print:]')"
}

test_file_keeps_its_mode_and_links() {
	umask 022
	install -m 600 /dev/null private
	ln -s target link
	"$SERVER" start=1 keep=1 write=private write=link
	expect_equal '600 link private target' "$(stat -c %a private) $(echo *)"
	[[ -L link ]]
}

# Each survivor shares a page with about 16 free slots, and the records fill theirs.
test_pinned_bytes() {
	local page_bytes
	page_bytes=$(getconf PAGESIZE)
	"$SERVER" start=1024 keep=4000 fragment=4000 write=heap
	expect_near 25 $((4000 * 15 * 240)) "$(get_flat heap pinned_space open_connection)"
	(($(get_flat heap pinned_space keep_record) < 4000 * 100 + 16 * page_bytes))
	expect_match 'pin[^_]* open_connection' "$("$KARENA" report --fragmentation heap)"
}

test_profile_is_left_however_the_process_ends() {
	local method
	ulimit -c 0
	for method in _exit syscall "$(kill -l TERM)" "$(kill -l SEGV)" "$(kill -l KILL)"; do
		rm -f heap
		KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap "$SERVER" keep=30 free keep=10 \
			"end=$method" || true
		expect_equal '30000 30 10000 10 40000 40' "$(totals heap)"
		has_site heap 'keep_record [^ ]*server.c'
	done
}

test_profile_is_left_however_a_forked_child_ends() {
	local method child
	for method in _exit "$(kill -l KILL)"; do
		child=$(KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap "$SERVER" keep=30 fork free keep=2000 \
			"end=$method")
		expect_equal '2000000 2000 2000000 2000 2030000 2030' "$(totals "heap.$child")"
		has_site "heap.$child" 'keep_record [^ ]*server.c'
	done
}

test_profile_is_left_by_each_program_of_a_script() {
	local file
	# shellcheck disable=SC2016
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap sh -c \
		'for count in 3 2000 3000; do "$0" keep=$count end=_exit; done' "$SERVER"
	totals heap
	# The first program has allocated under 1 MiB.
	expect_equal '2000 3000' "$(for file in heap.*; do totals "$file" | cut -d ' ' -f 4; done | sort | xargs)"
}

has_ended() {
	[[ $(ps -o state= -p "$1") != [!Z]* ]]
}

# The daemon keeps neither the pipe from standard error open, nor the next run from its file.
test_profile_is_left_by_a_daemon() {
	local daemon
	mkfifo input
	exec 3<>input
	# shellcheck disable=SC2016
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap sh -c 'exec "$0" "$@" <input >output 2>&1 3>&-' \
		"$SERVER" daemon=pid keep=2000 print=ready wait 2>&1 3>&- | timeout 200 cat
	daemon=$(<pid)
	wait_until grep -q ready output
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap "$SERVER" keep=3 end=_exit
	expect_equal '3000 3 3000 3 3000 3' "$(totals heap)"
	kill -KILL "$daemon"
	wait_until has_ended "$daemon"
	expect_near 1 2000000 "$(totals "heap.$daemon" | cut -d ' ' -f 3)"
}

test_profile_is_left_by_a_child_that_drops_privileges() {
	((EUID == 0)) || skip 'needs root'
	KARENA_OPTIONS=sample=1 capture "$KARENA" run --profile heap "$SERVER" fork nobody keep=2000
	expect_equal 0 "$status$err"
	expect_equal '2000000 2000 2000000 2000 2000000 2000' "$(totals "heap.$out")"
}

test_profile_is_of_the_last_exec() {
	# shellcheck disable=SC2016
	KARENA_OPTIONS=sample=1 "$KARENA" run --profile heap sh -c 'exec "$0" keep=3 end=_exit' "$SERVER"
	expect_equal '3000 3 3000 3 3000 3' "$(totals heap)"
}

test_profile_is_left_after_dropping_privileges() {
	((EUID == 0)) || skip 'needs root'
	KARENA_OPTIONS=sample=1 capture "$KARENA" run --profile heap "$SERVER" keep=3 nobody
	expect_equal '3000 3 3000 3 3000 3' "$(totals heap)"
	expect_equal 0 "$status$err"
}

# With the keys set by hand, no other process can write the file.
test_peaks_are_written() {
	local peak
	KARENA_OPTIONS=profile=heap,profile_peaks=1 "$SERVER" keep=40000 end=_exit
	read -r peak _ < <(totals heap.*)
	((peak > 33000000 && peak < 42000000)) || fail "the last peak written is $peak"
	has_site heap.* keep_record
}

has_grown_from() {
	(($(totals heap | cut -d ' ' -f 3) > $1))
}

test_intervals_are_written() {
	start_server "$KARENA" run --profile heap --profile-interval 50ms "$SERVER" print=ready serve=leak
	wait_until test -s heap
	wait_until has_grown_from "$(totals heap | cut -d ' ' -f 3)"
	finish_server
}

tap_main "$@"
