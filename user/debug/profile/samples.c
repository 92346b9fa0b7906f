// SPDX-License-Identifier: MIT
#include "debug/profile/samples.h"

#include <errno.h>
#include <sys/auxv.h>

#include "core/lookup.h"
#include "debug/profile/mirror.h"
#include "debug/profile/sites.h"
#include "debug/profile/snapshot.h"
#include "debug/runtime/internal_alloc.h"

u64 samples_allocated_bytes;

static struct map samples_by_block; /* to 1 + the index in TABLE_SAMPLES */
static u32 first_vacant; /* 1 + an index, or 0 */
static u64 start_ms;

/* libc has not set its name yet when the library's constructor runs. */
static void copy_process_name(char name[STORE_NAME_BYTES])
{
	const char *path = (const char *)getauxval(AT_EXECFN);
	const char *source = *program_invocation_short_name || !path ?
				     program_invocation_short_name :
				     basename(path);

	*(char *)mempcpy(name, source, strnlen(source, STORE_NAME_BYTES - 1)) = '\0';
}

void samples_begin_session(void)
{
	struct store_status *status = &profile_store.status;

	lock_acquire(&samples_lock);
	store_relaxed(&status->session, status->session + 1);
	full_barrier();
	for (enum store_table_id id = 0; id < TABLE_COUNT; id++)
		profile_store.tables[id].count = 0;
	sites_clear();
	internal_free(samples_by_block.entries);
	samples_by_block = (struct map){};
	first_vacant = 0;
	store_relaxed(&samples_allocated_bytes, 0);
	profile_store.total = (struct heap_total){};
	start_ms = os_now_ms();
	status->layout = STORE_LAYOUT;
	/* Readers tell sessions apart by start_ns, and its clock is coarse. */
	status->start_ns = max_size(get_realtime_ns(), status->start_ns + 1);
	status->largest_interval_bytes = 1;
	status->size_classes = (uintptr_t)classes;
	status->has_lost_samples = false;
	copy_process_name(status->process_name);
	store_release(&status->session, status->session + 1);
	store_release(&status->magic, STORE_MAGIC);
	mirror_update(NO_ITEM, 0);
	lock_release(&samples_lock);
}

/* Makes @sample findable by its block. Returns false if out of memory. */
static bool attach_locked(const struct store_sample *sample)
{
	u32 index = first_vacant - 1;

	if (!internal_map_reserve(&samples_by_block))
		return false;
	if (first_vacant) {
		struct store_sample *item = table_get_item(TABLE_SAMPLES, index), copy = *sample;

		first_vacant = item->site;
		copy.block = 0;
		*item = copy;
		store_release(&item->block, sample->block);
	} else if ((index = table_append(TABLE_SAMPLES, sample, 1)) == NO_ITEM) {
		return false;
	}
	map_put(&samples_by_block, sample->block, (u64)index + 1);
	return true;
}

/* Returns false if @block is not sampled. */
static bool detach_locked(void *block, struct store_sample *sample)
{
	u32 number = map_take(&samples_by_block, (uintptr_t)block);
	struct store_sample *item;

	if (!number)
		return false;
	item = table_get_item(TABLE_SAMPLES, number - 1);
	*sample = *item;
	store_relaxed(&item->block, 0);
	store_release(&item->site, first_vacant);
	first_vacant = number;
	return true;
}

static struct store_site *begin_update_locked(const struct store_sample *sample)
{
	total_advance(&profile_store.total, os_now_ms() - start_ms);
	return table_get_item(TABLE_SITES, sample->site);
}

static void count_allocation_locked(const struct store_sample *sample)
{
	struct store_site *site = begin_update_locked(sample);

	tally_allocate(&site->counters, &profile_store.total, sample->amount);
	site->live_samples++;
	store_relaxed(&samples_allocated_bytes, samples_allocated_bytes + sample->amount.bytes);
	mirror_update(sample->site, sample->amount.bytes);
}

static void count_free_locked(const struct store_sample *sample)
{
	struct store_site *site = begin_update_locked(sample);

	tally_free(&site->counters, &profile_store.total, sample->amount);
	site->live_samples--;
	mirror_update(sample->site, 0);
}

void samples_add(void *block, size_t bytes, const struct sampled_stack *stack, struct amount amount,
		 size_t interval_bytes)
{
	struct store_status *status = &profile_store.status;
	struct block_ref ref = block_lookup(block);
	struct store_sample sample = {
		.block = (uintptr_t)block,
		.pagemap_entry = (uintptr_t)pagemap_lookup(block),
		.amount = amount,
		.slot_bytes = ref.states && ref.cls != CLASS_LARGE ? classes[ref.cls].bytes : 0,
	};

	lock_acquire(&samples_lock);
	status->largest_interval_bytes = max_size(status->largest_interval_bytes, interval_bytes);
	sample.site = sites_intern(stack, size_bucket(bytes));
	if (sample.site != NO_ITEM && attach_locked(&sample))
		count_allocation_locked(&sample);
	else
		status->has_lost_samples = true;
	lock_release(&samples_lock);
}

void samples_remove(void *block)
{
	struct store_sample sample;

	lock_acquire(&samples_lock);
	if (detach_locked(block, &sample))
		count_free_locked(&sample);
	lock_release(&samples_lock);
}

struct detached_sample samples_detach(void *block)
{
	struct detached_sample detached = {};

	lock_acquire(&samples_lock);
	if (detach_locked(block, &detached.sample))
		detached.session = profile_store.status.session;
	lock_release(&samples_lock);
	return detached;
}

void samples_finish_realloc(const struct detached_sample *detached, bool has_failed)
{
	lock_acquire(&samples_lock);
	if (detached->session == profile_store.status.session &&
	    !(has_failed && attach_locked(&detached->sample)))
		count_free_locked(&detached->sample);
	lock_release(&samples_lock);
}
