#!/bin/bash
# SPDX-License-Identifier: MIT
# Correct programs give the right result under every mode, and no report.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

# expect_clean OUTPUT COMMAND...
expect_clean() {
	local modes
	for modes in '--check --leaks' '--guard' '--guard=50 --leaks --profile=heap'; do
		# shellcheck disable=SC2086 # a list of options
		capture "$KARENA" run $modes "${@:2}"
		expect_equal "$modes 0 $1 " "$modes $status $out $err"
	done
}

test_threads_forks_and_the_loader() {
	expect_clean '' timeout 60 "$HELPERS/busy"
}

test_fork_while_a_walk_of_a_heap_allocates() {
	expect_clean '' timeout 60 "$HELPERS/walker"
}

test_python() {
	expect_clean 20000 /usr/bin/python3 -c 'import json, threading
thread = threading.Thread(target=lambda: print(len(json.loads(json.dumps([{"n": "x" * (n % 900)} for n in range(20000)])))))
thread.start()
thread.join()'
}

test_sqlite() {
	expect_clean 20000 sqlite3 :memory: 'create table t as select value, hex(value) h from generate_series(1, 20000);
		create index i on t(h); select count(distinct h) from t'
}

# GCC does lose blocks, so this leaves --leaks out.
test_compiler() {
	local source=$SOURCE/selftests/debug/helpers/busy.c mode
	gcc -D_GNU_SOURCE -O1 -c -o plain.o "$source"
	for mode in --check --guard=50; do
		capture "$KARENA" run $mode gcc -D_GNU_SOURCE -O1 -c -o checked.o "$source"
		expect_silence
		cmp plain.o checked.o
	done
}

test_redis() {
	"$KARENA" run --check --leaks redis-server --port 0 --unixsocket socket --save '' >log 2>errors &
	wait_until redis-cli -s socket ping
	redis-benchmark -s socket -q -n 4000 -c 10 -r 5000 -P 16 -t set,lpush,sadd,hset,zadd >/dev/null
	expect_match '^4[0-9]{3}$' "$(redis-cli -s socket llen mylist)"
	expect_match 'has lost nothing' "$("$KARENA" dump $!)"
	redis-cli -s socket shutdown nosave
	wait $!
	expect_equal '' "$(<errors)"
}

tap_main "$@"
