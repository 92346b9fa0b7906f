#!/bin/bash
# SPDX-License-Identifier: MIT
# `make install` and what a user then does. The script `packages` has the slow checks.
# shellcheck source=selftests/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
# shellcheck source=selftests/install/consumer.sh
. "$SOURCE/selftests/install/consumer.sh"

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
ROOT=$WORK/prefix
LIB=$ROOT/lib/$(cc -print-multiarch)

# Another LIBDIR relinks the tool, which other tests are running; so this works on a copy.
make_copy() {
	make_in "$SOURCE" BUILD="$WORK/build" PREFIX="$ROOT" LIBDIR="$LIB" LDCONFIG=true "$@"
}

mkdir "$WORK/build"
cp -a "$BUILD/user" "$WORK/build"
(umask 077 && make_copy install) || exit

files_in() {
	(cd "$1" && find . ! -type d | sort)
}

test_every_library_is_installed_under_its_version() {
	local name
	for name in $(cd "$BUILD" && echo lib*.so); do
		expect_equal "$name.$VERSION" "$(readlink "$LIB/$name")"
		expect_equal "$name.$VERSION" "$(readlink "$LIB/$name.0")"
		expect_match "SONAME[^[]*\[$name\.0\]" "$(readelf -d "$LIB/$name")"
		name=${name#lib}
		test -f "$LIB/pkgconfig/${name%.so}.pc"
	done
	expect_equal "$(cd "$BUILD" && echo lib*.a)" "$(cd "$LIB" && echo lib*.a)"
}

test_everyone_can_read_it_whatever_the_umask() {
	expect_equal '' "$(find "$ROOT" ! -type l \( ! -perm -444 -o -perm /022 \) -o -xtype l)"
}

test_a_program_links_with_pkg_config() {
	link_with_pkg_config "$LIB"
}

test_a_program_links_with_cmake() {
	link_with_cmake "$ROOT"
}

# compile_cxx STANDARD ARGUMENT...
compile_cxx() {
	local flags
	read -ra flags < <(PKG_CONFIG_LIBDIR=$LIB/pkgconfig pkg-config --cflags --libs karena-heap)
	c++ -std="$1" -Wall -Wextra -Wpedantic -Wshadow -Werror "${@:2}" "${flags[@]}" -Wl,-rpath,"$LIB"
}

test_the_cxx_header_works_from_cxx11() {
	local standard
	for standard in c++11 c++23; do
		compile_cxx $standard -o heaps "$SOURCE/selftests/install/consumer/heaps.cc"
		KARENA_OPTIONS=limit=64M ./heaps
	done
	expect_in_page karena-cxx.3 heap get_usage allocator memory_resource
	expect_equal '' "$(grep -E 'handle_|detail|do_allocate' text)"
}

test_the_cxx_header_aborts_without_exceptions() {
	compile_cxx c++11 -fno-exceptions -fno-rtti -o failing -x c++ - <<-'EOF'
		#include <karena/karena.hpp>
		int main() { karena::heap().allocate(SIZE_MAX / 4); }
	EOF
	ulimit -c 0
	capture ./failing
	expect_equal "$((128 + $(kill -l ABRT)))" "$status"
}

test_the_installed_cxx_example_works() {
	compile_cxx c++17 -o example "$ROOT/share/doc/karena/examples/distinct_words.cc"
	expect_equal $'2\n(over budget)\n1' "$({ echo a b a && seq -s ' ' 10000 && echo c; } | ./example)"
}

# The name without a version belongs to the development package.
test_the_tool_preloads_the_installed_soname() {
	expect_equal "$LIB/libkarena.so.0" "$(env -u LD_PRELOAD "$ROOT/bin/karena" run printenv LD_PRELOAD)"
	expect_on_karena "$ROOT/bin/karena" run /bin/true
}

test_destdir_holds_the_same_and_leaves_no_trace() {
	make_copy install DESTDIR="$PWD/it's here"
	diff -r "$ROOT" "it's here$ROOT"
}

test_uninstall_removes_all_that_was_installed_and_no_more() {
	make_copy install install-dkms DESTDIR="$PWD/a b"
	touch "a b$LIB/libkarena-other.so" "a b$ROOT/include/karena/mine.h"
	make_copy uninstall uninstall-dkms DESTDIR="$PWD/a b"
	expect_equal ".$ROOT/include/karena/mine.h .$LIB/libkarena-other.so" "$(files_in 'a b' | xargs)"
	expect_equal "a b$ROOT/include/karena" "$(find 'a b' -type d -name 'karena*')"
}

test_a_bad_path_is_refused_before_anything_is_written() {
	local setting
	for setting in PREFIX=relative LIBDIR=lib64 'PREFIX=/a b' "PREFIX=/it's" 'LIBDIR=/a:b'; do
		capture make_copy install DESTDIR="$PWD/root" "$setting"
		expect_equal 2 "$status"
		expect_match "^${setting%=*} must be an absolute path" "$err"
		test ! -e root
	done
}

page() {
	LC_ALL=C.UTF-8 mandoc -T utf8 "$ROOT/share/man/man${1##*.}/$1" | sed 's/.\x08//g'
}

# expect_in_page PAGE WORD...
expect_in_page() {
	local name=$1 word
	shift
	(($#)) || fail "nothing to look for in $name"
	page "$name" >text
	for word; do
		grep -qwF -- "$word" text || fail "$name lacks $word"
	done
}

test_every_exported_call_has_a_man_page() {
	local name
	nm -D --defined-only "$LIB"/lib*.so | awk '$2 == "T" && sub(/@.*/, "", $3) && /karena_/ { print $3 }' >calls
	grep -qx karena_stats calls
	while read -r name; do
		expect_in_page "$name.3" "$name"
	done < <(sort -u calls)
}

# kernel-doc omits a declaration that has no comment of its own.
test_every_declaration_of_a_header_is_in_its_man_page() {
	local header name names
	for header in "$ROOT"/include/karena/*.h; do
		name=karena-$(basename "$header" .h).3
		mapfile -t names < <(grep -oP '^(?=[a-z_]).*?\K\b(?!__|alloc_size)\w+(?=\(| \{$)' "$header" |
			grep -vxE 'karena_scratch_(chunk|end_scope)')
		page "${name/karena-karena/karena}" >text
		((${#names[@]})) || fail "$header has no declaration"
		for name in "${names[@]}"; do
			grep -qxE "((struct|enum) )?$name" text || fail "the page of $header has no section $name"
		done
	done
	expect_in_page karena_heap_pin.3 'struct karena_heap *heap' KARENA_HEAP_MAX_BUFFERS E2BIG
	expect_in_page karena-cxx.3 allocator memory_resource get_usage get_heap deallocate
}

# shellcheck disable=SC2016,SC2046 # Markdown's quotes; lists of words
test_the_man_pages_hold_the_commands_options_and_ioctls() {
	expect_in_page karena.1 run replay --prometheus --policy
	expect_in_page karena.7 $(sed -n 's/^| `\([a-z_]*\)` |.*/\1/p' "$SOURCE/docs/options.md")
	expect_in_page karena.4 $(grep -o 'KARENA_IOC_\w*' "$SOURCE/include/uapi/linux/karena.h")
	find "$ROOT/share/man" -type f -exec mandoc -T lint -W error {} +
}

# completions WORD...: what bash offers for the last word of `karena WORD...`.
completions() (
	set +eE
	trap - ERR
	PATH=$ROOT/bin:$PATH
	# shellcheck source=/dev/null
	. /usr/share/bash-completion/bash_completion
	# shellcheck source=packaging/completion.bash
	. "$ROOT/share/bash-completion/completions/karena"
	COMP_WORDS=(karena "$@")
	COMP_CWORD=$#
	COMP_LINE=${COMP_WORDS[*]}
	COMP_POINT=${#COMP_LINE}
	_karena karena 2>/dev/null
	printf '%s\n' "${COMPREPLY[@]}" | sort -u | xargs
)

test_bash_completes_commands_options_and_files() {
	touch heap.prof
	expect_equal 'stats status' "$(completions st)"
	expect_equal '--cgroup --help --json --prometheus' "$(completions stats --)"
	expect_equal 'lifo-best lifo-first lifo-next' "$(completions replay --policy l)"
	expect_equal all "$(completions replay --policy al)"
	expect_equal heap.prof "$(completions report --html h)"
	expect_equal '' "$(completions report --top h)"
	expect_equal printenv "$(completions run --stats printen)"
	expect_equal '' "$(completions nonsense --)"
}

test_the_manuals_drop_ins_are_valid() {
	mkdir demo.service.d
	# With dependencies, it would also judge this machine's own units.
	printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' ExecStart=/bin/true PrivateDevices=yes >demo.service
	from_manual karena.conf >demo.service.d/karena.conf
	from_manual karena-device.conf >demo.service.d/karena-device.conf
	# It only warns of a wrong key or value.
	expect_equal '' "$(systemd-analyze verify --man=no "$PWD/demo.service" 2>&1)"
}

test_debian_agrees_with_the_tree() {
	expect_match "^karena \($VERSION\)" "$(<"$SOURCE/debian/changelog")"
	expect_equal '' "$(grep -vxE 'gcc|libc6-dev|make' "$SOURCE/scripts/build-packages" |
		grep -vxFf <(tr -d ' ,' <"$SOURCE/debian/control"))"
}

tap_main "$@"
