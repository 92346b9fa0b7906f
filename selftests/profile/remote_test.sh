#!/bin/bash
# SPDX-License-Identifier: MIT
# `karena profile`, `karena dump` and `karena set sample=`, on processes that are running.

# shellcheck source=selftests/profile/server.sh
. "$(dirname "$0")/server.sh"

has_samples() {
	"$KARENA" dump "$pid" -o samples 2>/dev/null && has_site samples "$1"
}

# profile_until FUNCTION [SIGNAL]: profiles the server to the file heap, until that has a sample.
profile_until() {
	local tool
	"$KARENA" profile "$pid" --duration 10min -o heap 2>messages &
	tool=$!
	wait_until has_mode
	wait_until has_samples "$1"
	kill "-${2:-INT}" $tool
	wait $tool
}

test_profile_starts_and_stops_sampling() {
	require_memory_access
	start_server "$SERVER" keep=50000 print=ready serve
	expect_refusal 'has no samples' dump "$pid" -o heap
	profile_until handle_request
	has_site heap 'handle_request [^ ]*server.c:[0-9]+ from serve_requests [^ ]* from main'
	expect_equal 0 "$(get_flat heap alloc_space keep_record)"
	expect_equal 'karena: wrote heap' "$(<messages)"
	wait_until has_no_mode
	expect_equal 0 "$(grep -c 'libdw\|libunwind' "/proc/$pid/maps")"
	finish_server
}

test_profile_ends_after_its_duration() {
	require_memory_access
	start_server "$SERVER" print=ready serve
	"$KARENA" profile --duration 100ms "$pid"
	totals "karena.$pid.pprof"
	wait_until has_no_mode
}

test_second_profile_has_only_its_own_samples() {
	require_memory_access
	start_server "$SERVER" print=ready serve=leak print=tight serve
	profile_until keep_record TERM
	echo >&3
	wait_for_output tight
	wait_until has_no_mode
	profile_until handle_request
	expect_equal 0 "$(get_flat heap alloc_space keep_record)"
}

test_profile_of_a_sleeping_process_is_empty() {
	require_memory_access
	start_server "$SERVER" print=ready wait keep=10000 print=awake wait
	capture "$KARENA" profile "$pid" --duration 50ms -o heap
	expect_match '^0 .*has not used its heap' "$status $err"
	expect_equal '0 0 0 0 0 0' "$(totals heap)"
	echo >&3
	wait_for_output awake
	has_no_mode
}

test_sampling_stops_if_the_tool_is_killed() {
	require_memory_access
	start_server "$SERVER" print=ready serve
	profile_until handle_request KILL || true
	wait_until has_no_mode
	finish_server
}

test_process_that_sampled_keeps_sampling() {
	require_memory_access
	start_server "$SERVER" start=1 keep=7 print=ready serve
	"$KARENA" profile "$pid" --duration 50ms -o heap
	expect_equal 7000 "$(get_flat heap inuse_space keep_record)"
	has_mode
	"$KARENA" set "$pid" sample=off
	wait_until has_no_mode
	"$KARENA" set "$pid" sample=64K
	wait_until has_mode
}

test_start_needs_no_system_call() {
	require_memory_access
	start_server "$SERVER" sandbox print=ready serve
	profile_until 'handle_request .* from main'
	finish_server
}

test_start_needs_no_loader_lock() {
	require_memory_access
	PLUGIN_HANGS=1 start_server "$SERVER" hold_loader="$PLUGINS/first_plugin.so" print=ready serve end=_exit
	profile_until 'handle_request .* from main'
	finish_server
}

test_dump_of_a_stopped_process_whose_files_are_gone() {
	require_memory_access
	cp "$SERVER" "$PLUGINS/first_plugin.so" .
	LD_LIBRARY_PATH=$BUILD start_server ./server start=1 keep=7 plugin=./first_plugin.so \
		plugin="$PLUGINS/other_plugin.so" chdir=/ print=ready wait
	rm server
	kill -STOP "$pid"
	"$KARENA" dump "$pid" -o heap
	expect_equal 7000 "$(get_flat heap inuse_space keep_record)"
	expect_equal 300000 "$(get_flat heap inuse_space other_plugin)"
	expect_equal 300000 "$(get_flat heap inuse_space first_plugin)"
	expect_equal "karena: wrote karena.$pid.pprof" "$("$KARENA" dump "$pid")"
}

test_replaced_library_gives_no_wrong_name() {
	require_memory_access
	cp "$PLUGINS/first_plugin.so" plugin.so
	start_server "$SERVER" start=1 plugin="$PWD/plugin.so" print=ready wait
	cp "$PLUGINS/other_plugin.so" plugin.so
	capture "$KARENA" dump "$pid" -o heap
	expect_match '^0 .*plugin.so is unreadable, deleted or replaced' "$status $err"
	has_site heap '293.0K [^ ]+ 1 plugin.so\+0x'
}

test_dump_of_a_process_in_another_mount_namespace() {
	require_memory_access
	unshare --mount true || skip 'cannot create a mount namespace'
	mkdir private
	# shellcheck disable=SC2016
	start_server unshare --mount sh -c 'mount -t tmpfs none private && cp "$1" private &&
		exec "$0" start=1 plugin=$PWD/private/first_plugin.so print=ready wait' \
		"$SERVER" "$PLUGINS/first_plugin.so"
	"$KARENA" dump "$pid" -o heap
	expect_equal 300000 "$(get_flat heap inuse_space first_plugin)"
}

test_dump_sends_no_signal_that_the_process_takes() {
	local steps
	for steps in signal=sigwait signal=signalfd 'handlers print=ready wait' \
		'thread handlers print=ready wait'; do
		rm -f heap
		# shellcheck disable=SC2086 # several steps
		start_server "$KARENA" run --leaks --profile heap "$SERVER" keep=7 $steps
		expect_match "has lost nothing.*wrote $PWD/heap" "$("$KARENA" dump "$pid")"
		has_site heap keep_record
		[[ $steps != signal=* ]] || kill -TERM "$pid"
		finish_server
	done
}

# glibc uses the same signal to make the other threads change their user.
test_dump_of_a_worker_that_cannot_write_its_file() {
	((EUID == 0)) || skip 'needs root'
	require_memory_access
	start_server "$KARENA" run --profile heap "$SERVER" keep=7 thread nobody print=ready wait
	capture "$KARENA" dump "$pid"
	expect_match "^0 .*Permission denied.*wrote karena.$pid.pprof" "$status $out"
	has_site "karena.$pid.pprof" keep_record
}

test_refusals() {
	sleep 600 &
	expect_refusal 'is not on karena' profile $! --duration 1s -o heap
	expect_refusal 'cannot write absent/heap' profile $! -o absent/heap
	expect_refusal "time with a unit.* not '30'" profile $! --duration 30
	expect_refusal "--sample takes .* not '2G'" profile $! --sample 2G
	expect_refusal 'no process given' dump -o heap
	[[ ! -e heap ]]
}

# Changes one word of the store, or of a table that it points to, at a time.
test_garbled_store() {
	require_memory_access
	start_server "$SERVER" start=1 keep=20 fragment=5 print=ready wait
	timeout 200 perl - "$KARENA" "$pid" "$(get_variable_address profile_store)" <<'END'
my ($tool, $pid, $store) = @ARGV;
open my $memory, '+<:raw', "/proc/$pid/mem" or die $!;
sub peek { my $word; sysseek $memory, $_[0], 0; sysread($memory, $word, 8) ? unpack 'Q', $word : 0 }
sub poke { sysseek $memory, $_[0], 0; syswrite $memory, pack 'Q', $_[1] }
my @addresses = grep { peek($_) } map { $store + 8 * $_ } 0 .. 150;
for my $table (grep { $_ > 1 << 32 && peek($_ + 8) } map { peek($_) } @addresses[10 .. $#addresses]) {
	push @addresses, map { $table + 8 * $_ } 0 .. 4;
}
srand 1;
my %counts;
for my $address (@addresses) {
	my $word = peek($address);
	poke($address, (~0, 1 << 40, $word ^ 1 << int rand 32)[rand 3]);
	my $messages = qx($tool dump $pid -o heap 2>&1);
	die "status $? at $address: $messages" unless $? == 0 && $messages !~ /libdw failed/ ||
		$? == 256 && $messages =~ /are corrupt|another version|has no samples/;
	$counts{$?}++;
	poke($address, $word);
}
die 'expected both refusals and profiles' unless $counts{0} && $counts{256} > 3;
END
}

tap_main "$@"
