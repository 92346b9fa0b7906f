#!/bin/bash
# SPDX-License-Identifier: MIT
# karena load and unload. They run only in a guest, and leave the module loaded.
# shellcheck source=selftests/tool/tool.sh
. "$(dirname "$0")/tool.sh"

in_guest || skip_program 'the module is only ever loaded in a guest'
unset KARENA_OPTIONS

# The module lets go of a process a moment after it has exited.
unload() {
	trap 'tap_end_jobs; karena load "$KARENA_MODULE"' EXIT
	wait_until karena unload
}

test_unload_then_load_a_file() {
	unload
	expect_match '^backend +mmap' "$(karena status)"
	expect_refusal 0 'not loaded' karena unload
	karena load "$KARENA_MODULE"
	expect_match '^backend +device' "$(karena status)"
	expect_refusal 0 'already loaded' karena load "$KARENA_MODULE"
}

test_load_the_installed_module() {
	unload
	expect_refusal 1 'not installed for Linux' karena load
	install -D -t "staged/lib/modules/$(uname -r)" "$KARENA_MODULE"
	/sbin/depmod -b staged 2>/dev/null
	unshare --mount sh -ec 'mount -t overlay -o lowerdir=staged/lib:/lib/ overlay /lib/; karena load'
	module_is_loaded
}

test_bad_files_are_refused() {
	unload
	echo text | tee karena.ko >other.ko
	expect_refusal 1 'No such file' karena load missing/karena.ko
	expect_refusal 1 'is not karena.ko' karena load other.ko
	expect_refusal 1 'damaged or was built for another kernel' karena load karena.ko
}

test_unload_is_refused_while_in_use() {
	hold holder 1 0
	expect_refusal 1 'in use' karena unload
	module_is_loaded
}

test_unload_takes_root() {
	expect_refusal 1 'takes root' karena_as_nobody unload
}

test_status_names_a_device_that_cannot_be_opened() {
	trap 'chmod 666 /dev/karena' EXIT
	chmod 600 /dev/karena
	expect_match '^backend +mmap.*/dev/karena: Permission denied' "$(karena_as_nobody status)"
}

tap_main "$@"
