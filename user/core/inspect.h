// SPDX-License-Identifier: MIT
/* The process's side of base/inspect.h, and the changes of settings that it can ask for. */
#ifndef KARENA_CORE_INSPECT_H
#define KARENA_CORE_INSPECT_H

#include "base/inspect.h"

extern HIDDEN struct inspect_block inspect_block;

/*
 * Applies SETTING_SAMPLE, with the result of setting_apply(). It is called at the end of a slow
 * path, with no lock of the core held, and returns -EAGAIN rather than wait for a fork. NULL
 * without a profiler.
 */
extern HIDDEN int64_t (*set_sample_interval)(size_t bytes);
/* As set_sample_interval, for REQUEST_LEASE. */
extern HIDDEN int64_t (*set_profile_lease)(size_t bytes);

/* Makes the heap visible to the tool. */
void inspect_init(void);

/* Calls @serve for each pending request that no other thread has taken. */
void inspect_serve_requests(int64_t (*serve)(size_t kind, u64 value));
/* For the program's own calls: repeats @serve while it returns -EAGAIN. */
int64_t inspect_serve_blocking(int64_t (*serve)(size_t kind, u64 value), size_t kind, u64 value);

/* Returns the previous value, or a negative errno. The caller holds no lock of the core. */
int64_t setting_apply(enum setting setting, u64 value);

#endif /* KARENA_CORE_INSPECT_H */
