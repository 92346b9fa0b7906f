/* SPDX-License-Identifier: MIT */
/**
 * DOC: Raw arenas
 *
 * Raw arenas, for those who write their own allocator: a range of addresses with a
 * break to move, and pages to give back and take again with no system call.
 *
 * The caller keeps calls on one arena apart, except that karena_arena_give() and
 * karena_arena_take() may run together on different pages.
 */
#ifndef KARENA_ARENA_H
#define KARENA_ARENA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct karena_raw_arena;

#define KARENA_ARENA_MAX_BYTES ((size_t)256 << 30)
#define KARENA_ARENA_MAX_COUNT 1024 /* at one time */

/**
 * karena_arena_create() - reserve address space for a raw arena
 * @max_bytes: its size, from 1 to KARENA_ARENA_MAX_BYTES
 *
 * The arena is aligned to a page, and its break is at its start. At most KARENA_ARENA_MAX_COUNT
 * exist at a time. Since 0.1.
 *
 * Return: The arena, or NULL with EINVAL or ENOMEM.
 */
struct karena_raw_arena *karena_arena_create(size_t max_bytes);

/**
 * karena_arena_destroy() - unmap a raw arena
 * @arena: the arena, or NULL
 *
 * Since 0.1.
 */
void karena_arena_destroy(struct karena_raw_arena *arena);

/**
 * karena_arena_brk() - move the break to an address
 * @arena: the arena
 * @address: the new break
 *
 * The bytes that the break passes on the way up read as zero. Since 0.1.
 *
 * Return: 0, or -1 with ENOMEM, or with EINVAL if @address is before the start.
 */
int karena_arena_brk(struct karena_raw_arena *arena, void *address);

/**
 * karena_arena_sbrk() - move the break by a distance
 * @arena: the arena
 * @bytes: the distance, which may be negative
 *
 * Since 0.1.
 *
 * Return: The previous break. Unlike sbrk(), it fails with NULL, and an error of
 * karena_arena_brk().
 */
void *karena_arena_sbrk(struct karena_raw_arena *arena, intptr_t bytes);

/**
 * karena_arena_give() - mark the pages that are wholly in a range as idle
 * @arena: the arena
 * @start: the start of the range
 * @bytes: its length
 *
 * Until they are taken again, the pages may turn to zeros at any moment, and what is written to
 * them may be lost. Since 0.1.
 *
 * Return: 0, or -1 with EINVAL unless the range is below the break.
 */
int karena_arena_give(struct karena_raw_arena *arena, void *start, size_t bytes);

/**
 * karena_arena_take() - mark every page that a range overlaps as used
 * @arena: the arena
 * @start: the start of the range
 * @bytes: its length
 *
 * Each page that was idle holds its previous contents, or zeros. Since 0.1.
 *
 * Return: 0, or -1 with ENOMEM, or with EINVAL unless the range is below the break.
 */
int karena_arena_take(struct karena_raw_arena *arena, void *start, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif /* KARENA_ARENA_H */
