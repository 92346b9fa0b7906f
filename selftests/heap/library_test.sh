#!/bin/bash
# SPDX-License-Identifier: MIT
# libkarena-heap as its users build with it: in a plugin, and in the examples.
# shellcheck disable=SC2317 # tap_main calls the functions
# shellcheck source=selftests/lib/tap.sh
source "$(dirname "$0")/../lib/tap.sh"

PLUGIN=$SOURCE/selftests/heap/plugin/plugin.c
HOST=$BUILD/selftests/heap/helpers/host
export PKG_CONFIG_PATH=$BUILD LD_LIBRARY_PATH=$BUILD

# compile COMPILER PACKAGES ARGUMENT...
compile() {
	local flags
	read -ra flags < <(pkg-config --cflags --libs "$2")
	"$1" -O2 -Wall -Wextra -Werror "${@:3}" "${flags[@]}"
}

test_exports_only_its_own_names() {
	expect_equal "" "$(nm -Dj --defined-only "$BUILD/libkarena-heap.so" | grep -iv '^karena_')"
	expect_equal "" "$(nm -gj --defined-only "$BUILD/libkarena-heap.a" | grep -v '^karena_')"
	expect_equal "" "$(readelf -d "$BUILD/libkarena-heap.so" | grep NEEDED | grep -v 'libc\.\|ld-')"
}

test_plugin_leaves_malloc_alone() {
	compile gcc karena-heap -shared -fPIC -o plugin.so "$PLUGIN"
	out=$("$HOST" ./plugin.so)
	expect_match 'libc\.so' "$out"
}

test_plugin_in_cxx_with_the_static_library() {
	g++ -Wall -Wextra -Wshadow -Werror -shared -fPIC -I"$SOURCE/include" -o plugin.so \
		-x c++ "$PLUGIN" -x none "$BUILD/libkarena-heap.a" -Wl,--exclude-libs,ALL
	out=$("$HOST" ./plugin.so)
	expect_match 'libc\.so' "$out"
	LD_PRELOAD=$BUILD/libkarena.so "$HOST" ./plugin.so
}

test_plugin_in_a_host_on_karena() {
	compile gcc karena-heap -shared -fPIC -o plugin.so "$PLUGIN"
	out=$(LD_PRELOAD=$BUILD/libkarena.so "$HOST" ./plugin.so)
	expect_match 'libkarena\.so' "$out"
}

test_example_request_heap() {
	compile gcc karena -o example "$SOURCE/examples/request_heap.c"
	out=$({ echo a b c && seq -s ' ' 10000 && echo d e; } | ./example)
	expect_equal $'c b a\n(over budget)\ne d' "$out"
}

test_example_edit_distance() {
	compile gcc karena-heap -static -o example "$SOURCE/examples/edit_distance.c"
	expect_equal 3 "$(./example kitten sitting)"
	# Its row is larger than this stack.
	expect_equal 60000 "$(ulimit -s 400 && ./example x "$(printf '%60000s' '')")"
}

# In the build directory, because /tmp may be a tmpfs, which refuses O_DIRECT before Linux 6.6.
test_example_direct_copy() {
	local size from=$BUILD/selftests/heap/direct.$$.from to=$BUILD/selftests/heap/direct.$$.to
	trap 'rm -f "$BUILD"/selftests/heap/direct.$$.*' EXIT
	compile gcc "karena-heap liburing" -o example "$SOURCE/examples/direct_copy.c"
	for size in 0 1 4096 20000001; do
		rm -f "$to"
		head -c "$size" /dev/urandom >"$from"
		capture ./example "$from" "$to"
		[[ $err != *io_uring:*@(permitted|implemented) ]] || skip "io_uring is not allowed here"
		expect_equal "0 " "$status $err"
		cmp "$from" "$to"
	done
	capture ./example "$from" "$from"
	expect_match 'File exists' "$err"
	cmp "$from" "$to"
}

tap_main "$@"
