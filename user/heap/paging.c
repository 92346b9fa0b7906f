// SPDX-License-Identifier: MIT
#include "heap/paging.h"

#include "base/options.h"
#include "core/trim.h"

/* A trial needs addresses of its own, which a small RLIMIT_AS may not have to spare. */
#define ALWAYS_PLAUSIBLE_BYTES GIB

bool paging_add_plain(size_t bytes)
{
	if (pages_add_plain(bytes))
		return true;
	trim_caches();
	return pages_add_plain(bytes);
}

bool paging_reserve(size_t bytes, size_t *reserved_bytes)
{
	*reserved_bytes = unlikely(options.limit_bytes) ? bytes : 0;
	return !*reserved_bytes || paging_add_plain(bytes);
}

void paging_unreserve(size_t reserved_bytes)
{
	if (unlikely(reserved_bytes))
		pages_remove_plain(reserved_bytes);
}

void paging_mark_used(struct arena *arena, void *start, size_t bytes)
{
	if (bytes)
		client_mark_used(arena,
				 (struct page_request){ start, bytes, .may_exceed_limit = true });
}

void paging_mark_zeroed(struct arena *arena, void *start, size_t bytes)
{
	if (bytes)
		client_mark_used(arena, (struct page_request){ start, bytes, .is_zeroed = true,
							       .may_exceed_limit = true });
}

bool paging_is_plausible(size_t bytes)
{
	void *trial;

	if (bytes <= ALWAYS_PLAUSIBLE_BYTES)
		return true;
	trial = os_map(bytes, page_bytes, 0, -1);
	if (trial)
		os_unmap(trial, bytes);
	return trial;
}
