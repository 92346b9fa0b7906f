#!/bin/bash
# SPDX-License-Identifier: MIT
# Backtraces have the right names, wherever a module's file and debug information are.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/common.sh"

HOST=$HELPERS/plugin_host

# build_plugin NAME: builds NAME.so, which leaks from leak_in_NAME().
build_plugin() {
	gcc -g -shared -fPIC -Wl,--build-id -DNAME="leak_in_$1" -o "$1.so" \
		"$SOURCE/selftests/debug/programs/plugin.c"
}

# expect_leak_from NAME
expect_leak_from() {
	expect_match "leak: [0-9]+ bytes in (9[0-9]|100) blocks, allocated:.karena:     leak_in_$1 at [^ ]*plugin.c:[0-9]+" "$err"
}

test_relative_path_after_chdir() {
	build_plugin first
	capture "$KARENA" run --leaks "$HOST" ./first.so chdir
	expect_leak_from first
}

# The loader maps the second plugin where the first was, so their return addresses are equal.
test_unloaded_plugins_keep_their_names() {
	build_plugin first
	build_plugin other
	capture "$KARENA" run --leaks "$HOST" ./first.so unload ./other.so unload
	expect_leak_from first
	expect_leak_from other
}

test_replaced_file_gives_no_wrong_name() {
	build_plugin first
	build_plugin second
	capture "$KARENA" run --leaks "$HOST" ./first.so replace
	expect_match 'allocated:.karena:     \?\? in [^ ]*/first.so\+0x' "$err"
}

test_debuglink() {
	build_plugin first
	objcopy --only-keep-debug first.so first.debug
	objcopy --strip-all --add-gnu-debuglink=first.debug first.so
	capture "$KARENA" run --leaks "$HOST" ./first.so
	expect_leak_from first
	mkdir .debug
	cp first.debug .debug
	echo stale >>first.debug
	capture "$KARENA" run --leaks "$HOST" ./first.so
	expect_leak_from first
	rm -r .debug
	capture "$KARENA" run --leaks "$HOST" ./first.so
	expect_match 'allocated:.karena:     \?\? in ' "$err"
}

test_program_started_by_the_loader() {
	local loader
	loader=$(readelf -p .interp "$MISTAKES" | grep -o '/.*')
	capture "$KARENA" run --check "$loader" "$MISTAKES" double_free
	expect_match "here:.$(place double_free double_free)" "$err"
}

# The host is a C program, so the demangler arrives with the plugin.
test_default_depth_reaches_through_libstdcxx() {
	g++ -std=c++23 -g -shared -fPIC -o containers.so "$SOURCE/selftests/debug/programs/containers.cc"
	echo 'leak:^catalog::leak_index()$' >rules
	capture "$KARENA" run --leaks --suppressions rules "$HOST" ./containers.so
	expect_match '^karena: suppressed: [0-9]+ bytes in (39[0-9]|400) blocks by leak:.catalog::leak_index...$' "$err"
}

# build_call_paths FLAG...
build_call_paths() {
	gcc -std=gnu23 -g -O2 -fno-optimize-sibling-calls -fno-ipa-icf "$@" -o paths \
		"$SOURCE/selftests/debug/programs/call_paths.c"
}

# Prints the number of leaks in $err, and of those whose stack matches the size of their blocks.
count_correct_paths() {
	awk '$2 == "leak:" { leak_count++; bytes = $3 / $6; path = 1 }
		$2 ~ /^step_/ { path = path substr($2, 6) }
		$2 == "main" { correct_count += path == bytes }
		END { print leak_count + 0, correct_count + 0 }' <<<"$err"
}

test_cached_stacks_are_those_of_the_calls() {
	local flag
	for flag in -fomit-frame-pointer -fno-omit-frame-pointer -O0; do
		build_call_paths $flag
		capture "$KARENA" run --check --leaks ./paths
		expect_equal "$flag 81 81" "$flag $(count_correct_paths)"
	done
}

test_stack_ends_at_code_without_unwind_tables() {
	build_call_paths -fno-asynchronous-unwind-tables -fno-unwind-tables
	capture "$KARENA" run --check --leaks ./paths
	expect_equal 0 "$status"
	expect_equal '1 0' "$(count_correct_paths)"
	expect_match 'allocated:.karena:     leak_block at [^ ]*.karena: [^ ]' "$err"
}

tap_main "$@"
