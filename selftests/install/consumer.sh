# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2046,SC2154 # pkg-config prints words; capture sets err
# What a user does with an installed karena, wherever it came from. Source it after tap.sh.

VERSION=$("$BUILD/karena" --version)
VERSION=${VERSION#karena }

# from_manual NAME: prints the block of docs/install.md that is fenced as ```LANGUAGE NAME.
from_manual() {
	sed -n "/^\`\`\`[a-z]* $1\$/,/^\`\`\`\$/ { /^\`\`\`/!p }" "$SOURCE/docs/install.md" | grep .
}

# make_in DIRECTORY ARGUMENT...: a make that inherits nothing from the one that runs the tests.
make_in() {
	env -u MAKEFLAGS -u BUILD -u DESTDIR -u PREFIX -u LIBDIR make -s -C "$@"
}

expect_on_karena() {
	KARENA_OPTIONS=stats=1 capture "$@"
	expect_equal 0 "$status"
	expect_match '^karena: .* backend=' "$err"
}

# link_with_pkg_config LIBDIR
link_with_pkg_config() (
	export PKG_CONFIG_LIBDIR=$1/pkgconfig LD_LIBRARY_PATH=$1
	cp "$SOURCE"/selftests/install/consumer/*.c "$SOURCE"/examples/{request_heap,collector}.c .

	expect_equal "$VERSION" "$(pkg-config --modversion karena)"
	cc -o version version.c $(pkg-config --cflags --libs karena)
	expect_equal "$VERSION $VERSION /dev/karena" "$(./version)"
	cc -Wl,--as-needed -o shared whose_malloc.c $(pkg-config --libs karena)
	expect_on_karena ./shared
	cc -static -o static whose_malloc.c $(pkg-config --static --libs karena)
	expect_on_karena ./static
	cc -o heap request_heap.c $(pkg-config --cflags --libs karena-heap)
	expect_equal 'b a' "$(./heap <<<'a b')"
	cc -o collector collector.c $(pkg-config --cflags --libs karena-gc)
	expect_on_karena ./collector
)

# link_with_cmake PREFIX
link_with_cmake() {
	cp -r "$SOURCE/selftests/install/consumer" project
	cp "$SOURCE"/examples/{request_heap,collector}.c project
	cp project/version.c project/prog.c
	from_manual CMakeLists.txt >project/manual.cmake
	cmake -S project -B out -DCMAKE_PREFIX_PATH="$1"
	make_in out

	expect_equal "$VERSION $VERSION /dev/karena" "$(out/prog)"
	expect_on_karena out/shared
	expect_on_karena out/static
	expect_equal 'b a' "$(out/heap <<<'a b')"
	expect_equal 'b a' "$(out/heap-static <<<'a b')"
	expect_on_karena out/collector
}
