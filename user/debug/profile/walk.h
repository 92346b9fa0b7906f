/* SPDX-License-Identifier: MIT */
/*
 * The profiler's stack walk. Sampling can begin inside any malloc() of a process that is chrooted
 * or has a seccomp filter, or that holds a lock which a thread in dlopen() is waiting for. The walk
 * therefore loads no library, and makes no system call. It keeps
 * nothing per backtrace, so the store alone bounds the profiler's memory.
 */
#ifndef KARENA_DEBUG_PROFILE_WALK_H
#define KARENA_DEBUG_PROFILE_WALK_H

#include "debug/backtrace/capture.h"
#include "debug/profile/store.h"
#include "debug/runtime/loader.h"

struct sampled_stack {
	size_t depth;
	u64 hash; /* of all frames and their modules */
	u64 short_hash; /* of the first SHORT_STACK_DEPTH */
	uintptr_t frames[STORE_MAX_DEPTH]; /* return addresses, innermost first */
};

#define SHORT_STACK_DEPTH 4

/* Returns false if out of memory. Idempotent; the callers are serialized. */
bool walk_init(void);

void walk_stack(const struct call_site *call, struct sampled_stack *stack);

/* Distinguishes @module from any other build or file that has been loaded at its address. */
u64 walk_get_module_key(const struct dl_find_object *module);

#endif /* KARENA_DEBUG_PROFILE_WALK_H */
