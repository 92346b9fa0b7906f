/* SPDX-License-Identifier: MIT */
/* Allocating, resizing and freeing blocks of any kind. Sizes include the padding. */
#ifndef KARENA_GC_ALLOC_H
#define KARENA_GC_ALLOC_H

#include "gc/state.h"

/* These may collect. They return NULL with ENOMEM, and call no handler. */
void *gc_alloc(size_t bytes, enum collected kind);
/* @align is a power of two. */
void *gc_alloc_aligned(size_t bytes, size_t align, enum collected kind);
/* Stores in *@head one or more blocks, which are linked through their first words; or NULL. */
void gc_alloc_list(size_t bytes, enum collected kind, void **head);

/*
 * karena_gc_realloc() and karena_gc_free() for a @block that is not NULL, and @bytes that is not 0
 * and excludes @pad_bytes. They leave the links to the old block until the next collection.
 */
void *gc_resize(void *block, size_t bytes, size_t pad_bytes, void *(*handle_failure)(size_t size));
void gc_free(void *block);

/* The live block around @address. Any address is safe, in a callback too. */
bool gc_find_block(const void *address, struct block *block);
/* The live block at @start, which the caller keeps alive. It takes no lock. */
bool gc_find_block_start(const void *start, struct block *block);

#endif /* KARENA_GC_ALLOC_H */
