// SPDX-License-Identifier: MIT
/*
 * No page wholly above the break of a raw arena is in use, and the
 * statistics count the pages that are as live.
 */
#include <errno.h>
#include <karena/arena.h>
#include <sys/mman.h>

#include "core/init.h"
#include "heap/paging.h"

struct karena_raw_arena {
	struct arena *arena;
	struct shard *shard;
	size_t max_bytes, break_bytes;
};

_Static_assert(KARENA_ARENA_MAX_COUNT <= KARENA_MAX_ARENAS / 4, "the table has room for malloc");

static int raw_count;

static int refuse(int error)
{
	errno = error;
	return -1;
}

static struct karena_raw_arena *create(size_t max_bytes)
{
	struct shard *shard = client_get_shard();
	struct karena_raw_arena *raw = meta_alloc(shard, sizeof(*raw));

	if (!raw)
		return NULL;
	*raw = (struct karena_raw_arena){
		.arena =
			arena_create(align_up(max_bytes, page_bytes), page_bytes, 0, MAP_NORESERVE),
		.shard = shard,
		.max_bytes = max_bytes,
	};
	if (!raw->arena) {
		meta_free(shard, raw);
		return NULL;
	}
	shard_lock(shard);
	arena_group_add_locked(&shard->pages, raw->arena);
	shard_unlock(shard);
	return raw;
}

EXPORT struct karena_raw_arena *karena_arena_create(size_t max_bytes)
{
	struct karena_raw_arena *raw = NULL;

	if (!max_bytes || max_bytes > KARENA_ARENA_MAX_BYTES) {
		errno = EINVAL;
		return NULL;
	}
	heap_init();
	if (counter_add(&raw_count, 1) <= KARENA_ARENA_MAX_COUNT)
		raw = create(max_bytes);
	if (!raw) {
		counter_add(&raw_count, -1);
		errno = ENOMEM;
	}
	return raw;
}

static void give(const struct karena_raw_arena *raw, const char *start, const char *end)
{
	size_t bytes = client_mark_idle(raw->arena, start, end);

	client_count_bytes(raw->shard, -(ptrdiff_t)bytes);
}

static int take(const struct karena_raw_arena *raw, char *start, size_t bytes, bool zeroed)
{
	struct arena *arena = raw->arena;
	size_t missing_bytes, reserved_bytes;

	if (!bytes)
		return 0;
	missing_bytes = paging_missing_bytes(arena, start, start + bytes);
	if (!paging_reserve(missing_bytes, &reserved_bytes))
		return refuse(ENOMEM);
	if (zeroed)
		paging_mark_zeroed(arena, start, bytes);
	else
		paging_mark_used(arena, start, bytes);
	client_count_bytes(raw->shard, (ptrdiff_t)missing_bytes);
	paging_unreserve(reserved_bytes);
	return 0;
}

static int move_break(struct karena_raw_arena *raw, size_t bytes)
{
	char *old = raw->arena->start + raw->break_bytes;

	if (bytes < raw->break_bytes)
		give(raw, raw->arena->start + bytes, ptr_align_up(old, page_bytes));
	else if (bytes > raw->max_bytes || !paging_is_plausible(bytes - raw->break_bytes) ||
		 take(raw, old, bytes - raw->break_bytes, true))
		return refuse(ENOMEM);
	raw->break_bytes = bytes;
	return 0;
}

EXPORT void karena_arena_destroy(struct karena_raw_arena *arena)
{
	if (!arena)
		return;
	move_break(arena, 0);
	shard_lock(arena->shard);
	arena_group_remove_locked(arena->arena);
	shard_unlock(arena->shard);
	arena_discard(arena->arena);
	counter_add(&raw_count, -1);
	meta_free(arena->shard, arena);
}

EXPORT int karena_arena_brk(struct karena_raw_arena *arena, void *address)
{
	if ((uintptr_t)address < (uintptr_t)arena->arena->start)
		return refuse(EINVAL);
	return move_break(arena, (uintptr_t)address - (uintptr_t)arena->arena->start);
}

EXPORT void *karena_arena_sbrk(struct karena_raw_arena *arena, intptr_t bytes)
{
	char *old = arena->arena->start + arena->break_bytes;
	int result = bytes < -(intptr_t)arena->break_bytes ?
			     refuse(EINVAL) :
			     move_break(arena, arena->break_bytes + bytes);

	return result ? NULL : old;
}

static bool is_below_break(const struct karena_raw_arena *raw, const void *start, size_t bytes)
{
	size_t offset = (uintptr_t)start - (uintptr_t)raw->arena->start;

	return offset <= raw->break_bytes && bytes <= raw->break_bytes - offset;
}

EXPORT int karena_arena_give(struct karena_raw_arena *arena, void *start, size_t bytes)
{
	if (!is_below_break(arena, start, bytes))
		return refuse(EINVAL);
	give(arena, start, (char *)start + bytes);
	return 0;
}

EXPORT int karena_arena_take(struct karena_raw_arena *arena, void *start, size_t bytes)
{
	if (!is_below_break(arena, start, bytes))
		return refuse(EINVAL);
	return take(arena, start, bytes, false);
}
