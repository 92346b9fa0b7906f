/* SPDX-License-Identifier: MIT */
/* The settings of KARENA_OPTIONS and glibc's malloc parameters; docs/options.md describes each. */
#ifndef KARENA_BASE_OPTIONS_H
#define KARENA_BASE_OPTIONS_H

#include "base/util.h"

enum backend {
	BACKEND_AUTO,
	BACKEND_DEVICE,
	BACKEND_MMAP
};

enum background {
	BACKGROUND_OFF,
	BACKGROUND_ON,
	BACKGROUND_AUTO
};

/* The value of a glibc parameter that neither the environment nor mallopt() has set. */
#define OPTION_UNSET (SIZE_MAX - 1)

struct options {
	enum backend backend;
	/* These three can change at any time: see base/settings.h. */
	_Atomic u32 delay_ms;
	_Atomic size_t limit_bytes; /* 0 for none */
	_Atomic size_t cache_bytes;
	enum background background;
	bool huge_pages;
	bool stats;
	bool check;
	bool leaks;
	bool mismatch;
	u32 guard; /* one block in this many; 0 for none */
	u32 frames; /* in the stacks of checked blocks */
	u32 first_pid;
	size_t quarantine_bytes;
	size_t sample_bytes; /* the longest interval of the profiler */
	const char *log; /* a path is absolute, or NULL for none */
	const char *profile;
	const char *trace;

	/*
	 * glibc's parameters: OPTION_UNSET, SIZE_MAX, or at most PTRDIFF_MAX. mallopt() stores
	 * to them from any thread, so read them with options_get_parameter().
	 */
	size_t arena_max; /* at least 1 */
	size_t trim_threshold_bytes; /* SIZE_MAX: never release idle pages */
	size_t mmap_max; /* 0: no block gets a mapping of its own */
	size_t malloc_check; /* from the environment only */
	size_t malloc_perturb; /* from the environment only */
};

extern HIDDEN struct options options;

/*
 * Reads KARENA_OPTIONS, GLIBC_TUNABLES and the MALLOC_* variables, unless the program is
 * set-id. Call it once. @envp is a constructor's third argument, or NULL in any other
 * caller, which may run before all constructors and before libc has set environ.
 */
void options_init(char **envp);

/* Applies "key=value,...". An item that is wrong gets one line and changes nothing. */
void options_parse(const char *text);

/* The value of @parameter, one of glibc's in struct options, or @default_value if it is unset. */
static inline size_t options_get_parameter(const size_t *parameter, size_t default_value)
{
	size_t value = load_relaxed(parameter);

	return value == OPTION_UNSET ? default_value : value;
}

/* Any @value over PTRDIFF_MAX, as from a negative number, is stored as SIZE_MAX. */
static inline void options_set_parameter(size_t *parameter, size_t value)
{
	store_relaxed(parameter, value > PTRDIFF_MAX ? SIZE_MAX : value);
}

#endif /* KARENA_BASE_OPTIONS_H */
