#!/bin/bash
# SPDX-License-Identifier: MIT
# --leaks against GCC's LeakSanitizer, on seeded leaks and with the same suppressions: both must give
# the same exit status, the same leaked blocks by allocating function, and the same rule counts.

# shellcheck source=selftests/debug/common.sh
source "$(dirname "$0")/../../debug/common.sh"

SANITIZER=$(gcc -print-file-name=liblsan.so)

# Each of these prints lines of "FUNCTION BYTES BLOCKS" and "rule:PATTERN BYTES BLOCKS" for a report.
# A cycle has one direct leak for karena and none for LeakSanitizer, so the two kinds are summed.
summarize_karena() {
	awk '/^karena: (indirect )?leak: / { sub(/indirect /, ""); bytes = $3; blocks = $6; next }
		blocks { print $2, bytes, blocks; blocks = 0 }
		/^karena: suppressed: / { print "rule:" substr($0, index($0, " by leak:") + 9), $3, $6 }' | sum_rows
}

summarize_lsan() {
	awk '/^(Direct|Indirect) leak of / { bytes = $4; blocks = $7 }
		$1 == "#1" && blocks { print $4, bytes, blocks; blocks = 0 }
		/^ +[0-9]+ +[0-9]+ / { print "rule:" $3, $2, $1 }' | sum_rows
}

# The symbolizers choose different aliases of libc's functions.
sum_rows() {
	sed -E 's/^(__GI_)?_+//' | awk '{ bytes[$1] += $2; blocks[$1] += $3 }
		END { for (name in bytes) print name, bytes[name], blocks[name] }' | sort
}

# compare_with_rules 'RULE...' ARGUMENT...: runs ./plain and ./sanitized.
compare_with_rules() {
	local rules expected
	read -ra rules <<<"$1"
	printf '# %s\n' "$1" >rules
	((${#rules[@]} == 0)) || printf 'leak:%s\n' "${rules[@]}" >>rules
	LSAN_OPTIONS=suppressions=$PWD/rules:fast_unwind_on_malloc=0 capture ./sanitized/program "${@:2}"
	expected="$status $(summarize_lsan <<<"$err")"
	expect_match '^(0 rule|23 )' "$expected"
	capture "$KARENA" run --leaks --error-exitcode=23 --suppressions rules ./plain/program "${@:2}"
	expect_equal "$1: $expected" "$1: $status $(summarize_karena <<<"$err")"
}

# build_both COMPILER ARGUMENT...
build_both() {
	mkdir plain sanitized
	"$@" -g -o plain/program
	"$@" -g -o sanitized/program -fsanitize=leak -Wl,-rpath,"$(dirname "$(realpath "$SANITIZER")")"
}

test_named_leaks() {
	local rules
	build_both gcc -std=gnu23 -D_GNU_SOURCE -O1 -I"$SOURCE/selftests" \
		"$SOURCE/selftests/debug/helpers/seeded_leaks.c" "$BUILD/selftests/lib/shared.a"
	for rules in '' unused in_parser '^leak_in_parser$' 'parser$' 'leak*cache' '^in_parser' strdup \
		leak_list create_child_node 'leak_list create_child_node' 'leak_everything in_parser' \
		'in_parser leak_list' 'seeded_leaks.c$' '/program$' libc.so '^*list*$' 'e$' 'a*e$'; do
		compare_with_rules "$rules" leak
	done
}

# generate_graph SEED: a program that links 300 blocks from 12 functions at random, and keeps a few.
generate_graph() {
	local site
	printf '#include <%s.h>\n' pthread stdlib
	echo 'void *volatile roots[8];'
	for site in {0..11}; do
		echo "__attribute__((noipa)) void **site_${site}_alloc(void) { return calloc(1, $((16 + site * site * 40))); }"
	done
	echo "void **(*const sites[])(void) = { $(printf 'site_%d_alloc,' {0..11}) };
void *build(void *unused) {
	unsigned seed = $1;
	void **volatile nodes[300];
	for (int i = 0; i < 300; i++) nodes[i] = sites[rand_r(&seed) % 12]();
	for (int i = 0; i < 400; i++) nodes[rand_r(&seed) % 300][i % 2] = (char *)nodes[rand_r(&seed) % 300] + i % 9;
	for (int i = 0; i < 8; i++) roots[i] = nodes[rand_r(&seed) % 300];
	for (int i = 0; i < 300; i++) nodes[i] = 0;
	return unused;
}
int main(void) { pthread_t thread; pthread_create(&thread, 0, build, 0); return pthread_join(thread, 0); }"
}

test_random_graphs() {
	local seed rules
	for seed in {1..8}; do
		generate_graph "$seed" >graph.c
		rm -rf plain sanitized
		build_both gcc -O1 graph.c
		for rules in '' "site_${seed}_" 'site_1 site_3_ site_7_' 'site_*_alloc'; do
			compare_with_rules "$rules"
		done
	done
}

tap_main "$@"
