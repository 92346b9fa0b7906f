// SPDX-License-Identifier: MIT
#include "core/client.h"

#include <string.h>

#include "core/init.h"
#include "core/trim.h"

struct shard *client_get_shard(void)
{
	struct tcache *tcache;

	heap_init();
	tcache = thread_enter();
	if (tcache)
		tcache_end_call(tcache);
	return thread_get_shard();
}

struct span client_alloc_span(struct shard *shard, size_t bytes)
{
	struct span span;

	shard_lock(shard);
	span = span_alloc_locked(shard, &shard->spans, bytes, PAGEMAP_UNIT_BYTES);
	shard->client_span_bytes += span.start ? bytes : 0;
	shard_unlock(shard);
	return span;
}

void client_free_span(struct span span, size_t bytes)
{
	struct shard *shard = span_get_shard(span);

	shard_lock(shard);
	shard->client_span_bytes -= bytes;
	span_free_locked(span);
	/* Its pages may have been released before it was free. */
	store_relaxed(&shard->pages.has_released, true);
	shard_unlock(shard);
	trim_poll(0);
}

void client_count_bytes(struct shard *shard, ptrdiff_t bytes)
{
	shard_lock(shard);
	shard->client_bytes += bytes;
	shard_count_locked(shard, CLASS_LARGE, bytes, bytes);
	shard_unlock(shard);
}

bool client_mark_used(struct arena *arena, struct page_request request)
{
	bool is_marked;

	shard_lock(arena_get_shard(arena));
	is_marked = pages_mark_used_locked(arena, &request);
	shard_unlock(arena_get_shard(arena));
	if (is_marked && request.is_zeroed)
		pages_zero(arena, request.start, request.bytes);
	trim_poll(request.bytes);
	return is_marked;
}

size_t client_mark_idle(struct arena *arena, const char *start, const char *end)
{
	size_t page = arena_page_index(arena, start + page_bytes - 1), bytes = 0;
	size_t end_page = arena_page_index(arena, end);
	const u8 *used;

	if (page >= end_page)
		return 0;
	shard_lock(arena_get_shard(arena));
	while ((used = memchr(arena->states + page, KARENA_PAGE_USED, end_page - page))) {
		size_t first = used - arena->states;

		/* Most ranges are used throughout. */
		page = bytes_are_uniform(used, end_page - first) ? end_page : first;
		while (page < end_page && arena->states[page] == KARENA_PAGE_USED)
			page++;
		bytes += (page - first) << page_shift;
		pages_mark_idle_locked(arena, arena_page_address(arena, first),
				       arena_page_address(arena, page));
	}
	shard_unlock(arena_get_shard(arena));
	trim_poll(bytes);
	return bytes;
}
