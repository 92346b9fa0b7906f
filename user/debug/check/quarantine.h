/* SPDX-License-Identifier: MIT */
/*
 * Bounded FIFO queues that delay the reuse of freed tracked blocks. Requires in_debug_runtime.
 *
 * Blocks are evicted in batches. They have left the CPU's caches by then, and a batch lets those
 * misses overlap. A queue exceeds options.quarantine_bytes by at most its newest two batches.
 */
#ifndef KARENA_DEBUG_CHECK_QUARANTINE_H
#define KARENA_DEBUG_CHECK_QUARANTINE_H

#include "base/options.h"
#include "core/thread.h"
#include "debug/check/record.h"

/* Threads that share a shard share a quarantine. */
#define QUARANTINE_COUNT 8
#define BATCH_CAPACITY 28
/* A batch is also closed once it holds this fraction of options.quarantine_bytes. */
#define BATCH_BYTES_DIVISOR 64

struct quarantine_batch {
	struct quarantine_batch *next;
	size_t count, bytes;
	struct block_record *records[BATCH_CAPACITY];
};

struct quarantine {
	struct lock lock;
	struct quarantine_batch *open; /* has room for a record, or is NULL */
	struct quarantine_batch *oldest, *newest; /* the list of closed batches */
	struct quarantine_batch *spares;
	size_t closed_bytes;
} CACHE_ALIGNED;

extern HIDDEN struct quarantine quarantines[QUARANTINE_COUNT];

FAST_PATH struct quarantine *quarantine_get(void)
{
	return &quarantines[thread_tcache->owner_id % QUARANTINE_COUNT];
}

/* Appends @record to @batch. Returns false, with no change, if that would complete the batch. */
FAST_PATH bool batch_try_append(struct quarantine_batch *batch, struct block_record *record,
				size_t bytes)
{
	if (unlikely(batch->count == BATCH_CAPACITY - 1) ||
	    unlikely(batch->bytes + bytes >= options.quarantine_bytes / BATCH_BYTES_DIVISOR))
		return false;
	batch->records[batch->count++] = record;
	batch->bytes += bytes;
	return true;
}

/* Enqueues @record, charged as @bytes. Returns false if quarantine_push() must do that. */
FAST_PATH bool quarantine_try_push(struct block_record *record, size_t bytes)
{
	struct quarantine *quarantine = quarantine_get();
	bool is_pushed;

	if (unlikely(!lock_try(&quarantine->lock)))
		return false;
	is_pushed = likely(quarantine->open) && batch_try_append(quarantine->open, record, bytes);
	lock_release(&quarantine->lock);
	return is_pushed;
}

/* Enqueues @record, charged as @bytes. Returns false if out of memory. */
bool quarantine_push(struct quarantine *quarantine, struct block_record *record, size_t bytes);

/*
 * Dequeues the oldest batch if @quarantine is over its limit, or returns NULL. Release its blocks,
 * and call this again with it as @released_batch, which is NULL at first.
 */
struct quarantine_batch *quarantine_evict(struct quarantine *quarantine,
					  struct quarantine_batch *released_batch);

void quarantine_for_each_lock(void (*apply)(struct lock *lock));

#endif /* KARENA_DEBUG_CHECK_QUARANTINE_H */
