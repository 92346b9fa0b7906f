#!/bin/bash
# SPDX-License-Identifier: MIT
# A toolchain that is too old gets one line that names the required version.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

# write_compiler NAME MACRO=VALUE...: a fake compiler that only lists these predefined macros.
write_compiler() {
	printf '#define %s\n' "${@:2}" | tr '=' ' ' >"$1.macros"
	printf '#!/bin/sh\ncat "%s"\n' "$PWD/$1.macros" >"$1"
	chmod +x "$1"
}

run_make() {
	capture env -u MAKEFLAGS -u MAKELEVEL make -s -j2 -C "$SOURCE" BUILD="$PWD/build" "$@"
}

# expect_one_line_error PATTERN
expect_one_line_error() {
	((status)) || fail 'the command succeeded'
	expect_match "karena requires $1" "$err"
	expect_equal 1 "$(wc -l <<<"$out$err")"
}

test_old_gcc_is_refused() {
	write_compiler compiler __GNUC__=15 __GLIBC_MINOR__=36
	run_make CC="$PWD/compiler"
	expect_one_line_error 'GCC 16 or later, but .* is GCC 15'
}

test_old_clang_is_refused() {
	write_compiler compiler __GNUC__=4 __clang_major__=21 __GLIBC_MINOR__=36
	run_make CC="$PWD/compiler"
	expect_one_line_error 'GCC 16 or clang 22.* is clang 21'
}

test_old_glibc_is_refused() {
	write_compiler compiler __GNUC__=16 __GLIBC_MINOR__=34
	run_make CC="$PWD/compiler"
	expect_one_line_error 'glibc 2.35 or later, but .* uses glibc 2.34'
}

test_missing_compiler_is_refused() {
	run_make CC="$PWD/compiler"
	expect_one_line_error 'GCC 16 or later, but .* does not run'
}

test_minimum_versions_are_accepted() {
	write_compiler compiler __GNUC__=16 __GLIBC_MINOR__=35
	"$SOURCE/scripts/check-compiler" ./compiler
}

test_clean_needs_no_compiler() {
	run_make CC="$PWD/compiler" clean
	expect_equal '0 ' "$status $out$err"
}

test_current_tools_are_not_fetched() {
	"$SOURCE/scripts/need-tool" toolchain gcc
	"$SOURCE/scripts/need-tool" toolchain cmake
	[[ ! -e toolchain ]] || fail "need-tool created $(ls toolchain)"
}

test_fetching_without_micromamba_is_refused() {
	local name
	mkdir bin
	for name in flock realpath sed sort uname; do
		ln -s "$(command -v $name)" bin
	done
	capture env PATH="$PWD/bin" "$SOURCE/scripts/need-tool" toolchain gcc
	expect_one_line_error 'GCC 16 or later: .*micromamba'
	capture env PATH="$PWD/bin" "$SOURCE/scripts/need-tool" toolchain cmake
	expect_one_line_error 'CMake 4.4 or later: .*micromamba'
}

test_old_cmake_is_refused() {
	cat >find.cmake <<-EOF
		set(CMAKE_VERSION 4.3.9)
		include("$PWD/config.cmake")
		message("\${karena_FOUND}: \${karena_NOT_FOUND_MESSAGE}")
	EOF
	sed 's/@[A-Z_]*@/unused/g' "$SOURCE/packaging/karena-config.cmake.in" >config.cmake
	expect_match '^FALSE: karena requires CMake 4.4 or later' "$(cmake -P find.cmake 2>&1)"
}

tap_main "$@"
