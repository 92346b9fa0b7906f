/* SPDX-License-Identifier: MIT */
/*
 * The conservative marker. Any aligned word that points into a white block turns it black and has
 * it scanned. It never recurses, needs no memory, and survives unreadable pages.
 * Use it with the world stopped:
 *
 *	mark_begin(&marking); roots_visit(mark_range); mark_drain(); ... mark_end();
 *
 * Ranges and drains may alternate, and mark_begin() may be called again to change
 * colours. A block of any other colour is left alone: so to tell direct leaks from
 * indirect ones, give each block that is still white a third colour, mark its
 * contents, and drain.
 */
#ifndef KARENA_MARK_MARK_H
#define KARENA_MARK_MARK_H

#include "mark/marking.h"

void mark_begin(const struct marking *marking);

/* Lets the workers of a parallel marking start before mark_drain(), which must follow. */
void mark_wake_workers(void);

/* Scans a range, now or in the next drain; it must stay as it is until then. */
void mark_range(const void *start, const void *end);
/* Scans a range now. */
void mark_range_eagerly(const void *start, const void *end);
/* Treats @pointer as if a root held it. */
void mark_pointer(const void *pointer);
/* Scans @block according to its layout, and leaves its own mark unchanged. */
void mark_block_contents(const struct block *block);

/* Returns when all that the ranges reach is black. */
struct marked mark_drain(void);

/* Unmaps the mark stacks that have grown. */
void mark_end(void);

/* The marker's variables, which hold addresses of blocks and must not be taken for roots. */
void mark_own_memory(const void **start, const void **end);

void mark_reinit_child(void);

#endif /* KARENA_MARK_MARK_H */
