/* SPDX-License-Identifier: MIT */
/* Weak links: words that are cleared when a block dies. */
#ifndef KARENA_GC_WEAK_H
#define KARENA_GC_WEAK_H

#include "gc/state.h"

/* Returns 0, EINVAL or ENOMEM; or EEXIST, having replaced the block of a link that there was. */
int weak_add(enum link_strength strength, void **link, const void *address);
/* Returns 0, EINVAL, ENOENT, or EEXIST if @new_link is another link. */
int weak_move(enum link_strength strength, void **link, void **new_link);
/* Returns 0 or ENOENT. */
int weak_remove(enum link_strength strength, void **link);

/* While marking: clears the links to blocks not reached, and last removes the links in such. */
void weak_clear_unreached(enum link_strength strength);
void weak_remove_in_garbage(void);

/* With the world running. */
void weak_shrink_locked(void);
/* Clears the short links to a block that is freed early. */
void weak_clear_block_locked(void *block);

/* It needs no lock. */
size_t weak_get_count(void);

#endif /* KARENA_GC_WEAK_H */
