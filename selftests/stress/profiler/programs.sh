#!/bin/bash
# SPDX-License-Identifier: MIT
# Profiles a Go program and an nginx worker, and measures how long the tool stalls a process.

# shellcheck source=selftests/profile/server.sh
. "$(dirname "$0")/../../profile/server.sh"

MAX_STALL_US=5000

test_go_with_cgo() {
	require_memory_access
	GOCACHE=$BUILD/go-cache /usr/lib/go-1.19/bin/go build -o leak "$SOURCE/selftests/stress/profiler/leak.go"
	start_server "$KARENA" run --profile heap ./leak
	for _ in {1..10}; do
		expect_equal "karena: wrote $PWD/heap" "$("$KARENA" dump "$pid")"
	done
	expect_near 5 10000000 "$(get_flat heap inuse_space keep_in_c)"
	rm heap
	finish_server
	has_site heap 'keep_in_c .*churn_in_c'
	start_server "$KARENA" run ./leak
	"$KARENA" profile "$pid" --duration 1s -o later
	has_site later churn_in_c
	finish_server
}

send_requests() {
	perl -MIO::Socket::UNIX -e 'for (1 .. $ARGV[0]) {
		my $socket = IO::Socket::UNIX->new("socket") or exit 1;
		print $socket "GET / HTTP/1.0\r\n\r\n";
		<$socket> =~ /200/ or exit 1 }' "$1"
}

test_nginx_worker() {
	local worker tool
	((EUID == 0)) || skip 'needs root'
	cat >nginx.conf <<END
daemon off;
pid $PWD/nginx.pid;
events {}
http {
	access_log off;
	server { listen unix:$PWD/socket; return 200 hello; }
}
END
	"$KARENA" run --profile heap /usr/sbin/nginx -e stderr -c "$PWD/nginx.conf" &
	pid=$!
	# The worker outlives a master that gets SIGKILL.
	trap 'kill $pid; wait $pid' EXIT
	wait_until send_requests 1
	worker=$(pgrep -P $pid)
	expect_match "wrote karena.$worker.pprof" "$("$KARENA" dump "$worker")"
	has_site "karena.$worker.pprof" ngx_
	"$KARENA" profile "$worker" --duration 2s -o requests &
	tool=$!
	send_requests 1000
	wait $tool
	has_site requests ngx_
}

test_stall() {
	local stall_us
	require_memory_access
	start_server "$KARENA" run "$BUILD/selftests/stress/profiler/stall"
	for _ in 1 2 3; do
		"$KARENA" profile "$pid" --duration 500ms -o heap
		"$KARENA" dump "$pid" -o heap
	done
	finish_server
	stall_us=$(awk 'END { print $1 }' output)
	echo "# the longest stall was $stall_us us" >&4
	((stall_us < MAX_STALL_US))
}

tap_main "$@" 4>&1
