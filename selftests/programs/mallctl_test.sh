#!/bin/bash
# SPDX-License-Identifier: MIT
# Programs that were written for jemalloc's mallctl get karena's statistics, and can purge.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
# shellcheck source=selftests/programs/redis.sh
. "$SOURCE/selftests/programs/redis.sh"

MIB=$((1024 * 1024))

get_memory_field() {
	redis info memory | tr -d '\r' | sed -n "s/^$1://p"
}

get_anonymous_bytes() {
	awk '$1 == "Anonymous:" { printf "%d\n", $2 * 1024 }' "/proc/$1/smaps_rollup"
}

# is_within_5_percent EXPECTED FIELD. Redis refreshes the allocator's fields on a timer.
is_within_5_percent() {
	local value
	value=$(get_memory_field "$2")
	echo "$2: expected $1, got $value"
	((value * 100 > $1 * 95 && value * 100 < $1 * 105))
}

is_field_below() {
	(($(get_memory_field "$1") < $2))
}

test_redis_info_memory_is_accurate() {
	local used_bytes initial_bytes
	start_redis "$BUILD/karena" run
	# Mostly stacks and static data, which huge pages can inflate.
	initial_bytes=$(get_anonymous_bytes $!)
	redis debug populate 270000 key 1000 >/dev/null
	used_bytes=$(get_memory_field used_memory)
	((used_bytes > 256 * MIB))
	wait_until is_within_5_percent "$used_bytes" allocator_allocated
	wait_until is_within_5_percent "$used_bytes" allocator_active
	wait_until is_within_5_percent $(($(get_anonymous_bytes $!) - initial_bytes)) allocator_resident
	expect_match 'Allocated: [0-9]{9}, active: [0-9]{9}, ' "$(redis memory malloc-stats)"
	expect_match karena "$(redis debug mallctl-str version)"
	stop_redis
}

# With this threshold only a purge releases memory. FLUSHALL would purge too, and DEL does not.
test_redis_memory_purge_releases_memory() {
	start_redis env MALLOC_TRIM_THRESHOLD_=-1 "$BUILD/karena" run
	redis debug populate 100000 key 1000 >/dev/null
	redis eval 'for i = 0, 99999 do redis.call("del", "key:" .. i) end' 0 >/dev/null
	(($(get_anonymous_bytes $!) > 80 * MIB))
	expect_equal OK "$(redis memory purge)"
	(($(get_anonymous_bytes $!) < 40 * MIB))
	wait_until is_field_below allocator_resident $((40 * MIB))
	stop_redis
}

test_json_statistics_parse_with_every_option() {
	LD_PRELOAD=$BUILD/libkarena.so /usr/bin/python3 -S - <<-'EOF'
		import ctypes, json
		Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
		def read_statistics(options):
		    pieces = []
		    callback = Callback(lambda _, text: pieces.append(text))
		    ctypes.CDLL(None).malloc_stats_print(callback, None, options)
		    return json.loads(b"".join(pieces))["jemalloc"]
		block = bytes(50_000_000)
		root = read_statistics(b"J")
		assert len(block) < root["stats"]["allocated"] <= root["stats"]["resident"]
		bins = root["stats.arenas"]["merged"]["bins"]
		assert len(bins) == len(root["arenas"]["bin"]) == root["arenas"]["nbins"]
		assert set(read_statistics(b"Jg")) == {"stats", "stats.arenas"}
		assert set(read_statistics(b"Jgm")) == {"stats"}
		assert "bins" not in read_statistics(b"Jbalx")["stats.arenas"]["merged"]
	EOF
}

test_prof_controls_write_a_profile_of_the_active_period() {
	LD_PRELOAD=$BUILD/libkarena.so /usr/bin/python3 -S - <<-'EOF'
		import errno, os
		from ctypes import CDLL, byref, c_bool, c_char_p, c_size_t, sizeof
		mallctl = CDLL(None).mallctl
		def read_value(name, value):
		    assert not mallctl(name, byref(value), byref(c_size_t(sizeof(value))), None, c_size_t())
		    return value.value
		def write_value(name, value):
		    return mallctl(name, None, None, byref(value), c_size_t(sizeof(value)))
		assert read_value(b"opt.prof", c_bool()) and not read_value(b"prof.active", c_bool())
		assert write_value(b"prof.dump", c_char_p(b"early")) == errno.EFAULT
		for requested, expected in (64, 30), (12, 12):
		    assert not write_value(b"prof.reset", c_size_t(requested))
		    assert read_value(b"prof.lg_sample", c_size_t()) == expected
		assert not write_value(b"prof.active", c_bool(True)) and read_value(b"prof.active", c_bool())
		sampled = bytes(64 << 20)
		assert not write_value(b"prof.active", c_bool(False))
		assert not read_value(b"prof.active", c_bool())
		unsampled = bytes(128 << 20)
		assert write_value(b"prof.dump", c_char_p(b"missing/file")) == errno.EFAULT
		assert not write_value(b"prof.dump", c_char_p(b"named.pprof"))
		assert not mallctl(b"prof.dump", None, None, None, c_size_t())
		assert os.path.getsize(f"karena.{os.getpid()}.0.pprof")
	EOF
	expect_match 'allocated in all +6[45]\.[0-9]M' "$("$BUILD/karena" report named.pprof)"
}

tap_main "$@"
