# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A Redis server on a socket in the current directory. Source it after tap.sh.

redis() {
	redis-cli -s redis.sock "$@"
}

redis_is_up() {
	[[ $(redis ping 2>&1) == PONG ]]
}

# start_redis [WRAPPER...]
start_redis() {
	"$@" redis-server --port 0 --unixsocket redis.sock --save '' --enable-debug-command local \
		>redis.log 2>summary &
	wait_until redis_is_up
}

stop_redis() {
	redis shutdown nosave
	wait $!
}
