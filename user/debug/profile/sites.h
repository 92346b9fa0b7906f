/* SPDX-License-Identifier: MIT */
/* Interns a stack as a site, with its locations and modules. Functions require samples_lock. */
#ifndef KARENA_DEBUG_PROFILE_SITES_H
#define KARENA_DEBUG_PROFILE_SITES_H

#include "debug/profile/tables.h"
#include "debug/profile/walk.h"

/* @stack is the caller's own. Returns the index of its site for @bucket, or NO_ITEM. */
u32 sites_intern(const struct sampled_stack *stack, unsigned int bucket);

/* Forgets every item, for a new session. */
void sites_clear(void);

#endif /* KARENA_DEBUG_PROFILE_SITES_H */
