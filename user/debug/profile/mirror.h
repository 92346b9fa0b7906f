/* SPDX-License-Identifier: MIT */
/*
 * The process's side of struct store_mirror. The mirror outlives the process, so `karena run` can
 * write the profile after _exit() or a fatal signal. Every function is a no-op in a process that
 * has no mirror.
 */
#ifndef KARENA_DEBUG_PROFILE_MIRROR_H
#define KARENA_DEBUG_PROFILE_MIRROR_H

#include "debug/profile/store.h"

/* Maps this process's mirror in the file of the option profile_mirror. Call it at start-up. */
void mirror_init(void);
void mirror_reinit_child(void);

/* Returns NULL unless the process has a mirror that it keeps up to date. Needs no lock. */
struct store_mirror *mirror_get_header(void);

/*
 * Call it with samples_lock after each change of the store. @site_index is that of the site whose
 * counters have changed, or NO_ITEM. @allocated_bytes is the weight of a new sample, or 0.
 */
void mirror_update(u32 site_index, size_t allocated_bytes);

#endif /* KARENA_DEBUG_PROFILE_MIRROR_H */
