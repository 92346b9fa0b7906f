// SPDX-License-Identifier: MIT
/* A request is a few instructions that do nothing on a real processor. */
#include "base/memcheck.h"

#include <valgrind/memcheck.h>

/* An answer of VALGRIND_GET_VBITS. */
#define ADDRESSABLE 1

bool under_memcheck;

/* Valgrind's other tools leave this request unanswered, and are to see the plain allocator. */
void memcheck_detect(void)
{
	char byte = 0, validity;

	if (VALGRIND_GET_VBITS(&byte, &validity, 1))
		under_memcheck = true;
}

void memcheck_mute(void)
{
	VALGRIND_DISABLE_ERROR_REPORTING;
}

void memcheck_unmute(void)
{
	VALGRIND_ENABLE_ERROR_REPORTING;
}

void memcheck_allocated(const void *block, size_t bytes, size_t zone_bytes, bool zeroed)
{
	VALGRIND_MALLOCLIKE_BLOCK(block, bytes, zone_bytes, zeroed);
}

/* Unmuted, for this is where memcheck reports a bad free. */
void memcheck_freed(const void *block, size_t zone_bytes)
{
	memcheck_unmute();
	VALGRIND_FREELIKE_BLOCK(block, zone_bytes);
	memcheck_mute();
}

void memcheck_pool_allocated(const void *pool, const void *block, size_t bytes, size_t zone_bytes,
			     bool zeroed)
{
	if (!VALGRIND_MEMPOOL_EXISTS(pool))
		VALGRIND_CREATE_MEMPOOL(pool, zone_bytes, false);
	VALGRIND_MEMPOOL_ALLOC(pool, block, bytes);
	if (zeroed)
		memcheck_reclaim(block, bytes);
}

/* @old_bytes may be a little more than memcheck was told. */
void memcheck_pool_resized(const void *pool, const void *block, size_t old_bytes, size_t bytes)
{
	char validity;

	while (old_bytes &&
	       VALGRIND_GET_VBITS((const char *)block + old_bytes - 1, &validity, 1) != ADDRESSABLE)
		old_bytes--;
	VALGRIND_MEMPOOL_CHANGE(pool, block, block, bytes);
	(void)VALGRIND_MAKE_MEM_UNDEFINED((const char *)block + old_bytes,
					  sub_sat(bytes, old_bytes));
	memcheck_forbid((const char *)block + bytes, sub_sat(old_bytes, bytes));
}

void memcheck_pool_freed(const void *pool, const void *block)
{
	VALGRIND_MEMPOOL_FREE(pool, block);
}

void memcheck_pool_dropped(const void *pool)
{
	if (VALGRIND_MEMPOOL_EXISTS(pool))
		VALGRIND_DESTROY_MEMPOOL(pool);
}

void memcheck_reclaim(const void *start, size_t bytes)
{
	(void)VALGRIND_MAKE_MEM_DEFINED(start, bytes);
}

void memcheck_forbid(const void *start, size_t bytes)
{
	(void)VALGRIND_MAKE_MEM_NOACCESS(start, bytes);
}
