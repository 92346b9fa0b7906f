// SPDX-License-Identifier: MIT
/*
 * A thread's scratch space is a stack of chunks, which are malloc's blocks. It keeps
 * the first until it exits, and one spare, so that a loop across the end of a chunk
 * allocates nothing.
 */
#include <errno.h>
#include <karena/scratch.h>
#include <pthread.h>

#include "base/report.h"
#include "core/alloc.h"

#define FIRST_CHUNK_BYTES (64 * KIB)
/* Chunks double up to this, which is also the largest spare. */
#define MAX_CHUNK_BYTES MIB

struct scratch_chunk {
	struct scratch_chunk *below, *spare; /* only the current chunk has a spare */
	char *top; /* while it is not current */
	char *end;
	char start[];
};

_Static_assert(sizeof(struct scratch_chunk) % KARENA_SCRATCH_ALIGN == 0, "blocks are aligned");

EXPORT THREAD_LOCAL struct karena_scratch_chunk karena_scratch_current;

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static int exit_key_error;

static struct scratch_chunk *current_chunk(void)
{
	char *start = karena_scratch_current.start;

	return start ? container_of(start, struct scratch_chunk, start) : NULL;
}

static size_t chunk_bytes(const struct scratch_chunk *chunk)
{
	return chunk->end - (const char *)chunk;
}

static void enter(struct scratch_chunk *chunk, char *top)
{
	karena_scratch_current = (struct karena_scratch_chunk){ chunk->start, top, chunk->end };
}

static void drop_spare(struct scratch_chunk *chunk)
{
	block_free(chunk->spare);
	chunk->spare = NULL;
}

static void free_all(void *unused)
{
	(void)unused;
	for (struct scratch_chunk *chunk = current_chunk(), *below; chunk; chunk = below) {
		below = chunk->below;
		drop_spare(chunk);
		block_free(chunk);
	}
	karena_scratch_current = (struct karena_scratch_chunk){ 0 };
}

static void create_exit_key(void)
{
	exit_key_error = pthread_key_create(&exit_key, free_all);
}

static struct scratch_chunk *create_chunk(struct scratch_chunk *below, size_t bytes)
{
	struct scratch_chunk *chunk = alloc_slow(bytes, KARENA_SCRATCH_ALIGN, false);

	if (chunk)
		*chunk = (struct scratch_chunk){ .below = below, .end = (char *)chunk + bytes };
	return chunk;
}

static bool start_thread(void)
{
	struct scratch_chunk *chunk;

	pthread_once(&exit_key_once, create_exit_key);
	if (exit_key_error || pthread_setspecific(exit_key, &exit_key))
		return false;
	chunk = create_chunk(NULL, FIRST_CHUNK_BYTES);
	if (chunk)
		enter(chunk, chunk->start);
	return chunk;
}

static bool push_chunk(size_t block_bytes)
{
	struct scratch_chunk *below = current_chunk(), *chunk;
	size_t bytes = sizeof(*chunk) + block_bytes;

	if (below->spare && chunk_bytes(below->spare) < bytes)
		drop_spare(below);
	bytes = max_size(bytes, min_size(2 * chunk_bytes(below), MAX_CHUNK_BYTES));
	chunk = below->spare ? below->spare : create_chunk(below, bytes);
	if (!chunk)
		return false;
	below->spare = NULL;
	below->top = karena_scratch_current.top;
	enter(chunk, chunk->start);
	return true;
}

static size_t room(void)
{
	return karena_scratch_current.end - karena_scratch_current.top;
}

EXPORT void *karena_scratch_alloc_slow(size_t bytes)
{
	size_t rounded = align_up(bytes, KARENA_SCRATCH_ALIGN);

	if (bytes >> ADDRESS_BITS || (!current_chunk() && !start_thread()) ||
	    (rounded > room() && !push_chunk(rounded))) {
		errno = ENOMEM;
		return NULL;
	}
	karena_scratch_current.top += rounded;
	return karena_scratch_current.top - rounded;
}

static void pop_chunk(void)
{
	struct scratch_chunk *chunk = current_chunk(), *below = chunk->below;

	drop_spare(chunk);
	if (chunk_bytes(chunk) <= MAX_CHUNK_BYTES)
		below->spare = chunk;
	else
		block_free(chunk);
	enter(below, below->top);
}

/* A null mark was taken before the thread had a chunk. */
EXPORT void karena_scratch_release_slow(void *mark)
{
	struct scratch_chunk *chunk = current_chunk();

	if (chunk)
		chunk->top = karena_scratch_current.top;
	while (chunk && (mark ? mark < (void *)chunk->start || mark > (void *)chunk->top :
				chunk->below != NULL))
		chunk = chunk->below;
	if (!chunk)
		die("invalid free of %p in karena_scratch_release(): not a live mark", mark);
	while (current_chunk() != chunk)
		pop_chunk();
	karena_scratch_current.top = mark ? mark : chunk->start;
}
