// SPDX-License-Identifier: MIT
/* TLSF on mappings that double in size and are never unmapped. */
#include "debug/runtime/internal_alloc.h"

#include <setjmp.h>
#include <string.h>

#include "arena/os.h"
#include "core/tlsf.h"
#include "debug/runtime/context.h"

#define FIRST_CHUNK_BYTES (1 * MIB)
#define MAX_CHUNKS 18

struct lock internal_heap_lock;

/* Stored in the first chunk, so that it costs no memory while no mode is enabled. */
static struct internal_heap {
	size_t chunk_count;
	struct {
		char *start;
		size_t bytes;
	} chunks[MAX_CHUNKS];
	struct tlsf tlsf;
} *heap;

/* Set during internal_call_with_limit(). */
static THREAD_LOCAL struct realloc_limit {
	size_t bytes;
	jmp_buf jump_buffer;
} *realloc_limit;

static bool add_chunk_locked(size_t min_bytes)
{
	size_t count = heap ? heap->chunk_count : 0;
	size_t bytes =
		max_size(FIRST_CHUNK_BYTES << count, align_up(2 * min_bytes, FIRST_CHUNK_BYTES));
	char *start = count < MAX_CHUNKS ? os_map(bytes, page_bytes, 0, -1) : NULL;

	if (!start)
		return false;
	if (!heap)
		store_release(&heap, (struct internal_heap *)start);
	heap->chunks[count].start = start;
	heap->chunks[count].bytes = bytes;
	store_release(&heap->chunk_count, count + 1);
	tlsf_add_pool(&heap->tlsf, start + align_up(sizeof(*heap) + TLSF_TAG_BYTES, TLSF_ALIGN),
		      start + bytes);
	return true;
}

static void *alloc_locked(size_t bytes, size_t align)
{
	struct tlsf_fit fit = { NULL, NULL };

	if (heap)
		fit = tlsf_find(&heap->tlsf, bytes, align);
	if (!fit.block && add_chunk_locked(sizeof(*heap) + bytes + align))
		fit = tlsf_find(&heap->tlsf, bytes, align);
	if (!fit.block)
		return NULL;
	tlsf_alloc(&heap->tlsf, fit, bytes);
	return fit.payload;
}

void *internal_alloc(size_t bytes, size_t align, bool is_zeroed)
{
	bool was_in_runtime;
	void *block;

	if ((bytes | align) >= TLSF_MAX_BYTES / 2)
		return NULL;
	was_in_runtime = debug_enter();
	lock_acquire(&internal_heap_lock);
	block = alloc_locked(bytes, max_size(align, TLSF_ALIGN));
	lock_release(&internal_heap_lock);
	debug_leave(was_in_runtime);
	return block && is_zeroed ? memset(block, 0, bytes) : block;
}

void internal_free(void *block)
{
	bool was_in_runtime;

	if (!block)
		return;
	was_in_runtime = debug_enter();
	lock_acquire(&internal_heap_lock);
	tlsf_free(&heap->tlsf, block);
	lock_release(&internal_heap_lock);
	debug_leave(was_in_runtime);
}

size_t internal_usable_bytes(const void *block)
{
	return tlsf_usable(block);
}

void *internal_realloc(void *block, size_t bytes)
{
	size_t usable = block ? tlsf_usable(block) : 0;
	void *moved;

	if (block && bytes <= usable)
		return block;
	if (realloc_limit && bytes > realloc_limit->bytes) {
		internal_free(block);
		longjmp(realloc_limit->jump_buffer, 1);
	}
	moved = internal_alloc(max_size(bytes, usable + usable / 2), TLSF_ALIGN, false);
	if (moved && block) {
		memcpy(moved, block, usable);
		internal_free(block);
	}
	return moved;
}

char *internal_call_with_limit(size_t max_bytes, char *(*build)(const char *argument),
			       const char *argument)
{
	struct realloc_limit limit = { .bytes = max_bytes };
	char *volatile result = NULL;

	realloc_limit = &limit;
	if (!setjmp(limit.jump_buffer))
		result = build(argument);
	realloc_limit = NULL;
	return result;
}

void internal_heap_for_each_chunk(void (*visit)(const void *start, const void *end))
{
	for (size_t i = 0; heap && i < heap->chunk_count; i++)
		visit(heap->chunks[i].start, heap->chunks[i].start + heap->chunks[i].bytes);
}

bool internal_heap_contains(const void *address)
{
	const struct internal_heap *published = load_acquire(&heap);

	for (size_t i = published ? load_acquire(&published->chunk_count) : 0; i--;)
		if ((uintptr_t)address - (uintptr_t)published->chunks[i].start <
		    published->chunks[i].bytes)
			return true;
	return false;
}

bool internal_map_reserve(struct map *map)
{
	size_t bytes = map_get_required_bytes(map);
	void *memory = bytes ? internal_alloc(bytes, sizeof(u64), true) : NULL;

	if (memory)
		internal_free(map_move(map, memory));
	return memory || !bytes;
}
