#!/bin/bash
# SPDX-License-Identifier: MIT
# What the library shows to those who build against it.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

# Prints NAME, or NAME@@VERSION.
symbols() {
	nm -D --defined-only "$BUILD/libkarena.so" | awk '$2 != "A" { print $3 }' | sort
}

exported() {
	symbols | sed 's/@.*//' | sort
}

test_unversioned_symbols_are_exactly_those_that_karena_replaces() {
	diff <(sed '/^#/d' "$SOURCE/selftests/malloc/replaced-symbols.txt" | xargs -n 1 | sort) \
		<(symbols | grep -v @)
}

test_versioned_symbols_are_the_version_scripts_and_the_headers() {
	local pattern name
	symbols | sed -n 's/@.*//p' >names
	# The debug build alone may export its checker, which no public header declares.
	[[ $BUILD != */debug ]] || sed -i '/^karena_debug_check_heap$/d' names
	cpp -P "$SOURCE/user/libkarena.map" | sed -n '/karena_debug_/d; s/^\s*\(karena_.*\);/\1/p' |
		sed 's/\*/.*/' >patterns
	expect_equal '' "$(grep -vxf patterns names)"
	while read -r pattern; do
		grep -qx "$pattern" names || fail "nothing is exported for $pattern"
	done <patterns
	while read -r name; do
		grep -qw "$name" "$SOURCE"/include/karena/*.h || fail "no header declares $name"
	done <names
}

# A program may define any name that is not karena's own, and still link statically.
test_the_archive_exposes_no_other_names() {
	nm -g --defined-only "$BUILD/libkarena.a" | awk 'NF == 3 { print $3 }' | sort -u >names
	expect_equal '' "$(comm -23 names <(exported) | grep -vE '^(karena_|DW\.ref\.)' | xargs)"
}

test_the_library_needs_libc_alone_and_has_a_soname() {
	readelf -d "$BUILD/libkarena.so" >dynamic
	expect_equal libc.so.6 "$(sed -n '/ld-linux/d; s/.*NEEDED.*\[\(.*\)\]/\1/p' dynamic)"
	expect_match 'SONAME.*libkarena\.so\.[0-9]' "$(<dynamic)"
}

test_public_headers_compile_alone_and_beside_libcs() {
	local header standard features flags=(-Wall -Wextra -Wpedantic -Werror -fsyntax-only -I"$SOURCE/include")
	for header in "$SOURCE"/include/karena/*.h "$SOURCE"/include/uapi/linux/*.h; do
		printf '#include "%s"\n' "$header" "$header" >alone
		printf '#include <%s>\n' stdlib.h malloc.h | cat - alone >beside
		# liburing.h, which io.h includes, needs the POSIX declarations that -std=c99 hides.
		features=()
		[[ $header != */io.h ]] || features=(-D_DEFAULT_SOURCE)
		for standard in c99 gnu99 c23; do
			"${CC:-cc}" -std=$standard "${features[@]}" "${flags[@]}" -x c alone beside
		done
		for standard in c++11 c++23; do
			"${CXX:-c++}" -std=$standard "${flags[@]}" -x c++ alone beside
		done
	done
}

tap_main "$@"
