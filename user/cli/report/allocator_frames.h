/* SPDX-License-Identifier: MIT */
/* Recognizes the frames that allocate on a caller's behalf: allocators, wrappers and containers. */
#ifndef KARENA_CLI_REPORT_ALLOCATOR_FRAMES_H
#define KARENA_CLI_REPORT_ALLOCATOR_FRAMES_H

enum function_role {
	ROLE_PROGRAM,
	ROLE_ALLOCATOR,
	/*
	 * Library code that calls back into the program. Without debug information it stands for
	 * the callback that was inlined into it, so it is never skipped.
	 */
	ROLE_INVOKER,
};

/* @name is a result of shorten_name(). */
enum function_role classify_function(const char *name);

/* Whether @path is part of the C++ or Rust standard library. Inlined frames may have no scope. */
bool is_standard_library_source(const char *path);

#endif /* KARENA_CLI_REPORT_ALLOCATOR_FRAMES_H */
