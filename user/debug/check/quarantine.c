// SPDX-License-Identifier: MIT
#include "debug/check/quarantine.h"

#include "base/system.h"
#include "debug/runtime/internal_alloc.h"

struct quarantine quarantines[QUARANTINE_COUNT] SPARSE;

void quarantine_for_each_lock(void (*apply)(struct lock *lock))
{
	for (size_t i = 0; i < QUARANTINE_COUNT; i++)
		apply(&quarantines[i].lock);
}

static COLD struct quarantine_batch *create_batch(void)
{
	PRESERVE_ERRNO;

	return internal_alloc(sizeof(struct quarantine_batch), alignof(struct quarantine_batch),
			      false);
}

/* Returns false if out of memory. */
static bool open_batch_locked(struct quarantine *quarantine)
{
	struct quarantine_batch *batch = quarantine->spares;

	if (batch)
		quarantine->spares = batch->next;
	else
		batch = create_batch();
	quarantine->open = batch;
	if (batch)
		batch->count = batch->bytes = 0;
	return batch;
}

/* @record is the last of the open batch. */
static void close_batch_locked(struct quarantine *quarantine, struct block_record *record,
			       size_t bytes)
{
	struct quarantine_batch *batch = quarantine->open;

	batch->records[batch->count++] = record;
	batch->bytes += bytes;
	batch->next = NULL;
	*(quarantine->newest ? &quarantine->newest->next : &quarantine->oldest) = batch;
	quarantine->newest = batch;
	quarantine->closed_bytes += batch->bytes;
	open_batch_locked(quarantine);
}

bool quarantine_push(struct quarantine *quarantine, struct block_record *record, size_t bytes)
{
	bool has_batch;

	lock_acquire(&quarantine->lock);
	has_batch = quarantine->open || open_batch_locked(quarantine);
	if (has_batch && !batch_try_append(quarantine->open, record, bytes))
		close_batch_locked(quarantine, record, bytes);
	lock_release(&quarantine->lock);
	return has_batch;
}

/* The newest batch always stays, so that a block above the limit is quarantined too. */
static struct quarantine_batch *pop_excess_locked(struct quarantine *quarantine)
{
	struct quarantine_batch *batch = quarantine->oldest;

	if (quarantine->closed_bytes <= options.quarantine_bytes || batch == quarantine->newest)
		return NULL;
	quarantine->oldest = batch->next;
	quarantine->closed_bytes -= batch->bytes;
	for (size_t offset = 0; offset < sizeof(*batch); offset += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)batch->next + offset);
	return batch;
}

struct quarantine_batch *quarantine_evict(struct quarantine *quarantine,
					  struct quarantine_batch *released_batch)
{
	struct quarantine_batch *batch;

	lock_acquire(&quarantine->lock);
	if (released_batch) {
		released_batch->next = quarantine->spares;
		quarantine->spares = released_batch;
	}
	batch = pop_excess_locked(quarantine);
	lock_release(&quarantine->lock);
	return batch;
}
