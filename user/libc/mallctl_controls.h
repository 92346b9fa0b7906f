/* SPDX-License-Identifier: MIT */
/*
 * The names that mallctl knows, and what each reads and does.
 *
 * Arena 0 stands for the whole heap. An arena or a thread cache that the program creates is only
 * an index, which mallocx() ignores; such an arena's statistics are 0.
 */
#ifndef KARENA_LIBC_MALLCTL_CONTROLS_H
#define KARENA_LIBC_MALLCTL_CONTROLS_H

#include <karena/karena.h>

#include "base/util.h"

/* Programs compare its first number with those of jemalloc's releases. */
#define MALLCTL_VERSION "5.3.0-0-karena-" KARENA_VERSION

/* In a name, these stand for a numeric component. */
#define ARENA_PLACEHOLDER '#'
#define BIN_PLACEHOLDER '%'

enum control_access {
	ACCESS_NONE, /* an operation with neither argument nor result */
	ACCESS_READ,
	ACCESS_WRITE,
	ACCESS_READ_WRITE,
	ACCESS_CREATE, /* a read with a side effect, so the result must be deliverable */
};

/* It holds no pointer, so that the table costs no relocation at start-up. */
struct control {
	char name[38];
	u8 access;
	u8 value_bytes; /* 1, 4 or 8; 0 with ACCESS_NONE */
};

struct control_request {
	size_t id; /* the index in controls[] */
	size_t arena, bin; /* the numeric components of the name, or 0 */
	bool has_new_value;
	u64 new_value, old_value;
};

extern HIDDEN const struct control controls[];
extern HIDDEN const size_t control_count;

/* Whether @index may replace @placeholder in a name. */
bool control_index_is_valid(char placeholder, size_t index);
/* Sets request->old_value and applies any new one. Returns 0 or an errno. */
int control_run(struct control_request *request);

#endif /* KARENA_LIBC_MALLCTL_CONTROLS_H */
