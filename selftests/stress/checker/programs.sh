#!/bin/bash
# SPDX-License-Identifier: MIT
# Real programs give the same output and exit status under the debug modes as without them. Leaks
# are allowed, since these programs have some; any other finding is a failure.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/../../debug/common.sh"

INPUTS=$SOURCE/selftests/stress/checker
TIMEOUT_SECONDS=1800
read -ra PYTHON_TESTS <<<"${PYTHON_TESTS:-test_threading test_signal test_subprocess test_asyncio}"

# Servers drop privileges, and must still reach the library and write their reports.
prepare_directory() {
	mkdir tool
	cp "$KARENA" "$BUILD/libkarena.so" tool
	mkdir -m 777 reports
	chmod 777 .
}

# expect_same_behavior FUNCTION: FUNCTION runs the program under the command prefix in $RUN.
expect_same_behavior() {
	local expected mode
	prepare_directory
	RUN=(timeout "$TIMEOUT_SECONDS")
	expected=$("$1")
	expect_match 'done' "$expected"
	for mode in '--check --leaks' --profile=reports/heap; do
		# shellcheck disable=SC2206 # a list of options
		RUN=(timeout "$TIMEOUT_SECONDS" "$PWD/tool/karena" run --log reports/log $mode)
		expect_equal "$mode $expected" "$mode $("$1")"
	done
	compgen -G 'reports/heap*' >/dev/null || fail "no profile was written"
	expect_equal '' "$(find reports -name 'log*' -exec cat {} + |
		grep -Ev '^karena: ( |(indirect )?leak: |.* lost [0-9]+ bytes)' | sort | uniq -c)"
}

# Prints the tests that fail, since a few may fail on this machine in any case.
run_python() {
	"${RUN[@]}" /usr/bin/python3 -m test -j4 -W "${PYTHON_TESTS[@]}" >python.log 2>&1 || true
	grep -E '^(FAIL|ERROR): |^Tests result|crashed' python.log | sort -u
	echo 'done'
}

test_python() {
	expect_same_behavior run_python
}

run_ruby() {
	"${RUN[@]}" ruby "$INPUTS/workload.rb"
}

test_ruby() {
	expect_same_behavior run_ruby
}

run_node() {
	"${RUN[@]}" node "$INPUTS/workload.js"
}

test_node() {
	expect_same_behavior run_node
}

run_java() {
	"${RUN[@]}" java "$INPUTS/Workload.java"
}

test_java() {
	expect_same_behavior run_java
}

as_unprivileged_user() {
	if ((EUID == 0)); then
		setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
	else
		"$@"
	fi
}

# A private server, on a Unix socket in the test's directory.
run_postgresql() {
	local bin client=(-h "$PWD" -U trial postgres)
	bin=$(find /usr/lib/postgresql -name bin | sort -V | tail -n 1)
	rm -rf data
	as_unprivileged_user "${RUN[@]}" "$bin/initdb" -N -A trust -U trial data >/dev/null
	as_unprivileged_user "${RUN[@]}" "$bin/pg_ctl" -s -D data -l server.log start \
		-o "-c listen_addresses= -c unix_socket_directories=$PWD -c fsync=off"
	"$bin/pgbench" -i -q "${client[@]}" 2>/dev/null
	"$bin/pgbench" -n -c 4 -t 200 "${client[@]}" | grep 'actually processed'
	"$bin/psql" -Atq "${client[@]}" -c 'set min_parallel_table_scan_size = 0' \
		-c 'set parallel_setup_cost = 0' -c 'select count(distinct md5(aid::text)) from pgbench_accounts'
	as_unprivileged_user "$bin/pg_ctl" -s -D data stop
	grep -E 'terminated by signal|PANIC' server.log || echo 'done'
}

test_postgresql() {
	expect_same_behavior run_postgresql
}

# nginx daemonizes, so the caller's command substitution also shows that it holds no pipe open.
run_nginx() {
	cat >nginx.conf <<-END
		pid nginx.pid; error_log error.log notice; worker_processes 2; events {}
		http {
			access_log off;
			$(printf '%s_temp_path .; ' client_body proxy fastcgi uwsgi scgi)
			server { listen unix:$PWD/socket; root $PWD; gzip on; gzip_types *; }
		}
	END
	seq 20000 >page
	echo "started$("${RUN[@]}" nginx -p "$PWD" -e error.log -c nginx.conf 2>&1)"
	for _ in 1 2; do
		curl -sS --compressed --unix-socket socket 'http://localhost/page?[1-100]' | cksum
		kill -HUP "$(<nginx.pid)"
	done
	kill -QUIT "$(<nginx.pid)"
	wait_until test ! -e nginx.pid
	grep -E 'exited on signal|\[(alert|emerg)\]' error.log || echo 'done'
}

test_nginx() {
	expect_same_behavior run_nginx
}

tap_main "$@"
