#!/bin/bash
# SPDX-License-Identifier: MIT
# karena run and scripts/run.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

# expect_preloaded LIBRARY COMMAND...: the children of a program that COMMAND runs map LIBRARY.
expect_preloaded() {
	capture "${@:2}" sh -c 'cd /; cat /proc/self/maps; true'
	expect_equal 0: "$status:$err"
	[[ $out == *"$1"* ]] || fail "$1 is not in: $out"
}

copy_tool() {
	mkdir "$1"
	cp "$BUILD/karena" "$BUILD/libkarena.so" "$1"
}

test_program_and_its_children_run_on_karena() {
	expect_preloaded "$BUILD/libkarena.so" karena run
}

test_arguments_and_input_arrive_unchanged() {
	expect_equal '[a b][][--stats][-h]' "$(karena run printf '[%s]' 'a b' '' --stats -h)"
	expect_equal text "$(echo text | karena run -- cat)"
}

test_exit_status_and_signals_pass_through() {
	capture karena run sh -c 'exit 42'
	expect_equal 42 "$status"
	mkfifo started
	karena run sh -c 'echo $$ >started; exec sleep 60' &
	expect_equal $! "$(<started)"
	kill -TERM $!
	capture wait $!
	expect_equal 143 "$status"
}

test_programs_that_cannot_run_fail_as_in_the_shell() {
	touch plain
	expect_refusal 127 'no-such-program: No such file' env PATH="$BUILD" karena run no-such-program
	expect_refusal 126 'Permission denied' karena run ./plain
}

test_existing_preload_and_options_are_kept() {
	LD_PRELOAD=libm.so.6 KARENA_OPTIONS=limit=1G capture karena run --stats printenv LD_PRELOAD KARENA_OPTIONS
	expect_equal "$BUILD/libkarena.so:libm.so.6"$'\nlimit=1G,stats=1' "$out"
}

test_stats_go_to_standard_error() {
	capture karena run --stats echo hello
	expect_equal hello "$out"
	expect_match '^karena: echo.*peak_bytes=[1-9]' "$err"
}

test_library_is_found_through_a_link_to_the_tool() {
	ln -s "$BUILD/karena" link
	expect_preloaded "$BUILD/libkarena.so" ./link run
}

test_library_is_found_in_the_installed_libdir() {
	# With the other objects at hand, only the one that holds LIBDIR is compiled.
	mkdir -p bin/user
	cp -a "$BUILD/user/cli" bin/user
	MAKEFLAGS='' make -s -C "$SOURCE" BUILD="$PWD/bin" LIBDIR="$PWD/lib" "$PWD/bin/karena"
	expect_refusal 1 "cannot find $PWD/bin/libkarena.so or $PWD/lib/" bin/karena run true
	install -D -t lib "$BUILD/libkarena.so.0"
	expect_preloaded "$PWD/lib/libkarena.so.0" bin/karena run
}

test_directories_that_the_loader_would_split() {
	local directory
	# shellcheck disable=SC2016 # the loader would expand it
	for directory in 'with space' with:colon '$LIB'; do
		copy_tool "$directory"
		XDG_RUNTIME_DIR=$PWD expect_preloaded "$PWD/$directory/libkarena.so" "./$directory/karena" run
	done
}

test_link_directory_that_others_can_write_is_refused() {
	copy_tool 'a b'
	mkdir -m 777 "karena-$EUID"
	XDG_RUNTIME_DIR=$PWD expect_refusal 1 'only you can write' './a b/karena' run true
}

test_static_program_gets_a_warning_and_still_runs() {
	expect_refusal 7 'static is statically linked' karena run "$HELPERS/static"
	PATH=$HELPERS:$PATH expect_refusal 7 'statically linked' karena run static
	ln -s "$HELPERS/static" interpreter
	printf '#! ./interpreter -x\n' >script
	chmod +x script
	expect_refusal 7 'interpreter is statically linked' karena run ./script
}

test_own_allocator_gets_a_warning_and_still_runs() {
	expect_refusal 7 'interposer defines its own malloc' karena run "$HELPERS/interposer"
	expect_refusal 7 'bundled uses jemalloc' karena run "$HELPERS/bundled"
}

test_set_id_program_gets_a_warning_and_still_runs() {
	((EUID == 0)) || skip 'giving a file away takes root'
	install -o 65534 -m 4755 /bin/true setuid
	install -g 65534 -m 2755 /bin/true setgid
	install -m 4755 /bin/true own
	expect_refusal 0 set-user-ID karena run ./setuid
	expect_refusal 0 set-group-ID karena run ./setgid
	expect_equal '' "$(karena run ./own 2>&1)"
}

test_script_leaves_input_output_and_directory_to_the_program() {
	echo text >input
	capture "$SOURCE/scripts/run" sh -c 'cat; pwd; grep -c -m 1 libkarena /proc/self/maps; exit 3' <input
	expect_equal "3:text"$'\n'"$PWD"$'\n1' "$status:$out"
}

tap_main "$@"
