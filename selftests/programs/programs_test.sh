#!/bin/bash
# SPDX-License-Identifier: MIT
# Real programs give the same results on karena as on glibc, and the module sees their arenas.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
# shellcheck source=selftests/programs/redis.sh
. "$SOURCE/selftests/programs/redis.sh"

INPUTS=$SOURCE/selftests/programs
KARENA=("$BUILD/karena" run --stats)

# The process has an arena and live blocks there, and the totals include them.
is_on_the_device() {
	awk -v name="$1" '$NF == name && $2 > 0 && $8 > 0 { found = 1 } END { exit !found }' /proc/karena/heaps &&
		awk '$1 ~ /^(heaps|arenas|mapped_bytes|resident_bytes)$/ && $2 > 0 { n++ } END { exit n != 4 }' /proc/karena/stats
}

uses_device() {
	[[ $("$BUILD/karena" status) =~ ^backend\ +device ]]
}

expect_in_proc() {
	! uses_device || wait_until is_on_the_device "$1"
}

# expect_summary NAME FILE: that program said at its exit that it had run on karena.
expect_summary() {
	local backend=mmap
	! uses_device || backend=device
	expect_match "karena: $1\[[0-9]+\]: backend=$backend arenas=[1-9]" "$(<"$2")"
}

# compare NAME INPUT COMMAND...: NAME is the process that reads the input and does the work.
# The input is held open, so that the process is still there to be seen.
compare() {
	"${@:3}" <"$2" >expected
	[[ -s expected ]]
	mkfifo input
	"${KARENA[@]}" "${@:3}" <input >seen 2>summary &
	{
		cat "$2"
		expect_in_proc "$1"
	} >input
	wait $!
	cmp expected seen
	expect_summary "$1" summary
}

test_python() {
	PYTHONMALLOC=malloc compare python3 "$INPUTS/objects.py" /usr/bin/python3 -S -
	expect_match '\(3, [0-9]+\)' "$(<seen)"
}

test_sqlite() {
	compare sqlite3 "$INPUTS/queries.sql" /usr/bin/sqlite3 -bail -init /dev/null
	expect_equal ok "$(tail -n 1 seen)"
}

test_cxx_compile() {
	compare cc1plus "$INPUTS/source.cc.in" g++ -O2 -S -x c++ -o - -
}

redis_is_not_saving() {
	[[ $(redis info persistence) == *rdb_bgsave_in_progress:0* ]]
}

# commands ROUND: writes, grows and deletes values of many sizes, the same each time.
commands() {
	awk -v round="$1" 'BEGIN {
		for (i = 0; i < 1500; i++) {
			n = (i * 7919 + round * 13) % 1000
			print "SETRANGE text" n, n * (i % 50 ? 3 : 200), "round" round
			print "HSET hash" n % 20, "field" n, i
			print i % 4 ? "RPUSH list" n % 9 " item" i : "DEL text" (n + 1) % 1000
		}
	}'
}

# Prints digests of the data before the save, after the load that ran beside it, and in the file.
save_under_load() {
	commands 1 | redis --pipe >/dev/null
	redis debug digest
	# The pause for each key makes the save last, and one connection keeps the order.
	redis config set rdb-key-save-delay 200 >/dev/null
	{
		echo BGSAVE
		commands 2
	} | redis --pipe >/dev/null
	wait_until redis_is_not_saving
	redis debug digest
	redis debug reload nosave >/dev/null
	redis debug digest
}

test_redis_bgsave_under_load() {
	local digests
	mkdir glibc && cd glibc
	start_redis env LD_PRELOAD=libc.so.6 # ahead of the jemalloc that it is linked with
	save_under_load >../expected
	stop_redis

	mkdir ../karena && cd ../karena
	start_redis "${KARENA[@]}"
	save_under_load >../seen
	expect_in_proc redis-server
	stop_redis

	cmp ../expected ../seen
	mapfile -t digests <../seen
	expect_equal "${digests[0]}" "${digests[2]}"
	[[ ${digests[0]} != "${digests[1]}" ]]
	expect_summary redis-server summary
	# Debian's Redis is linked with jemalloc; its data must have gone to karena all the same.
	expect_match 'live_bytes=[0-9]{7}' "$(<summary)"
}

tap_main "$@"
