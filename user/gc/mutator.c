// SPDX-License-Identifier: MIT
/*
 * A list starts cold: each refill takes no more than the list has had so far, under gc.lock, from a
 * slab that other threads share. So a thread that allocates little pins little. At
 * MAX_REFILL_BYTES the list keeps its slab, and refills with no lock while it defers suspension.
 */
#include "gc/mutator.h"

#include <pthread.h>
#include <string.h>

#include "base/report.h"
#include "core/shard.h"
#include "core/trim.h"
#include "gc/slabs.h"
#include "mark/suspend.h"

/* Little enough to stay in the first-level cache from its zeroing to its use. */
#define MAX_REFILL_BYTES (16 * KIB)
#define CHAIN_BYTES (4 * KIB)

struct mutator {
	struct free_list *lists[COLLECTED_KINDS]; /* each is NULL, or has SMALL_CLASSES entries */
	size_t unreported_bytes;
	struct link link;
};

/* The default alignment of an array would pad the static TLS. */
[[gnu::aligned(sizeof(void *))]] THREAD_LOCAL struct free_list *own_free_lists[FAST_KINDS];
static THREAD_LOCAL struct mutator *own_mutator;
static THREAD_LOCAL_BOOL is_exiting;
static struct list mutators;
static pthread_key_t exit_key;
static bool has_exit_key;

static void set_marks(const struct free_list *list, u8 mark)
{
	const struct pagemap_entry *entry = pagemap_lookup(list->base);
	u8 *states = entry->states + class_slot_at(&classes[entry->cls], list->base - entry->start);

	for (u64 bits = list->bits; bits; bits &= bits - 1)
		states[lowest_bit(bits)] = mark;
}

static void report_allocated_locked(struct mutator *mutator)
{
	gc_count_allocated_locked(mutator->unreported_bytes);
	mutator->unreported_bytes = 0;
}

/* Also gives the slots on the lists the value @mark. */
static void release_slabs_locked(struct mutator *mutator, u8 mark)
{
	report_allocated_locked(mutator);
	for (size_t kind = 0; kind < gc.kind_count; kind++) {
		struct free_list *lists = mutator->lists[kind];

		for (struct free_list *list = lists; lists && list < lists + SMALL_CLASSES;
		     list++) {
			if (list->bits)
				set_marks(list, mark);
			if (!list->slab)
				continue;
			slab_release_unswept_locked(list->slab);
			list->slab = NULL;
		}
	}
}

static void destroy_mutator_locked(struct mutator *mutator)
{
	release_slabs_locked(mutator, MARK_NONE);
	list_remove(&mutators, &mutator->link);
	for (size_t kind = 0; kind < gc.kind_count; kind++)
		meta_free(shards, mutator->lists[kind]);
	meta_free(shards, mutator);
}

void mutator_destroy(void)
{
	if (!own_mutator)
		return;
	lock_acquire(&gc.lock);
	memset(own_free_lists, 0, sizeof(own_free_lists));
	destroy_mutator_locked(own_mutator);
	own_mutator = NULL;
	lock_release(&gc.lock);
}

static void destroy_at_exit(void *)
{
	is_exiting = true;
	mutator_destroy();
}

bool mutator_needs_manual_cleanup(void)
{
	return is_exiting && !own_mutator;
}

void mutators_init(void)
{
	has_exit_key = !pthread_key_create(&exit_key, destroy_at_exit);
}

static void *alloc_zeroed_metadata(size_t bytes)
{
	void *metadata = meta_alloc(shards, bytes);

	return metadata ? memset(metadata, 0, bytes) : NULL;
}

static bool create_mutator(void)
{
	struct mutator *mutator = alloc_zeroed_metadata(sizeof(*mutator));

	if (!mutator)
		return false;
	lock_acquire(&gc.lock);
	list_append(&mutators, &mutator->link);
	own_mutator = mutator;
	lock_release(&gc.lock);
	if (has_exit_key && !is_exiting)
		pthread_setspecific(exit_key, mutator);
	return true;
}

struct free_list *mutator_find_lists(enum collected kind)
{
	return own_mutator ? own_mutator->lists[kind] : NULL;
}

struct free_list *mutator_create_lists(enum collected kind)
{
	struct free_list *lists;

	if (!own_mutator && !create_mutator())
		return NULL;
	lists = alloc_zeroed_metadata(SMALL_CLASSES * sizeof(*lists));
	store_release(&own_mutator->lists[kind], lists);
	if (kind < FAST_KINDS)
		own_free_lists[kind] = lists;
	return lists;
}

/* As many of the lowest slots in @dead as one refill of @list takes. */
static u64 limit_refill(const struct free_list *list, u64 dead)
{
	u64 rest = dead & (dead - 1);

	if (likely((size_t)WORD_SLOTS * list->slot_bytes <= list->refill_bytes))
		return dead;
	for (size_t bytes = list->slot_bytes; rest && bytes < list->refill_bytes;
	     bytes += list->slot_bytes)
		rest &= rest - 1;
	return dead ^ rest;
}

FAST_PATH void zero_each(char *base, u64 bits, size_t slot_bytes)
{
	for (; bits; bits &= bits - 1)
		memset(base + lowest_bit(bits) * slot_bytes, 0, slot_bytes);
}

/* Among survivors, small slots are cheaper to zero inline and one by one than by runs. */
static void zero_slots(char *base, u64 bits, size_t slot_bytes)
{
	if (bits == ~0ULL)
		return (void)memset(base, 0, WORD_SLOTS * slot_bytes);
	switch (slot_bytes / MIN_ALIGN) {
	case 1:
		return zero_each(base, bits, MIN_ALIGN);
	case 2:
		return zero_each(base, bits, 2UL * MIN_ALIGN);
	case 3:
		return zero_each(base, bits, 3UL * MIN_ALIGN);
	case 4:
		return zero_each(base, bits, 4UL * MIN_ALIGN);
	default:
		return zero_each(base, bits, slot_bytes);
	}
}

/* Slots that need no zeroing would otherwise miss the cache one after another. */
static void prefetch_slots(const struct free_list *list)
{
	for (u64 bits = list->bits; bits; bits &= bits - 1) {
		const char *slot = list->base + (size_t)lowest_bit(bits) * list->slot_bytes;

		prefetch_to_write(slot);
		prefetch_to_write(slot + list->slot_bytes - 1);
	}
}

static void fill_list(struct free_list *list, u64 dead, bool is_zeroed)
{
	struct gc_slab *slab = list->slab;
	size_t first = slab->next_slot;

	list->base = slab->span.start + first * list->slot_bytes;
	/* A fork may come at any instant, and the child frees what the list then holds. */
	store_release(&list->bits, limit_refill(list, dead));
	own_mutator->unreported_bytes += count_bits(list->bits) * list->slot_bytes;
	if (is_zeroed)
		zero_slots(list->base, list->bits, list->slot_bytes);
	else
		prefetch_slots(list);
	prefetch_to_write(slab->states + first + 2UL * WORD_SLOTS);
	if (list->bits == dead && first + WORD_SLOTS <= classes[slab->cls].slots)
		memset(slab->states + first, gc.live, WORD_SLOTS);
	else
		set_marks(list, gc.live);
	if (list->bits == dead)
		slab->next_slot += WORD_SLOTS;
}

/* The lazy sweep: the next dead slots of the slab become the list. */
static bool sweep_into_list(struct free_list *list, enum collected kind)
{
	struct gc_slab *slab = list->slab;

	for (; slab && slab->next_slot < classes[slab->cls].slots; slab->next_slot += WORD_SLOTS) {
		u64 dead = slab_get_dead_slots(slab, slab->next_slot);

		if (dead) {
			fill_list(list, dead, kind_is_zeroed(kind));
			return true;
		}
	}
	return false;
}

bool mutator_refill(struct free_list *list, enum collected kind)
{
	bool is_refilled;

	suspend_defer();
	is_refilled = sweep_into_list(list, kind);
	suspend_allow();
	return is_refilled;
}

static void refill_cold_list_locked(struct free_list *list, enum collected kind)
{
	if (!sweep_into_list(list, kind))
		return;
	list->refill_bytes = min_size(
		list->refill_bytes + count_bits(list->bits) * list->slot_bytes, MAX_REFILL_BYTES);
	slab_release_partial_locked(list->slab);
	list->slab = NULL;
}

/* The list of a warm thread is left empty, for mutator_refill(). */
bool mutator_refill_from_new_slab(struct free_list *list, enum collected kind, size_t cls)
{
	bool has_slab;

	lock_acquire(&gc.lock);
	if (list->slab)
		slab_release_full_locked(list->slab);
	list->slab = gc_acquire_slab_locked(kind, cls);
	list->slot_bytes = classes[cls].bytes;
	has_slab = list->slab;
	if (list->refill_bytes < MAX_REFILL_BYTES)
		refill_cold_list_locked(list, kind);
	report_allocated_locked(own_mutator);
	lock_release(&gc.lock);
	decay_read_clock();
	trim_poll(0);
	return has_slab;
}

void mutator_take_chain(struct free_list *list, enum collected kind, void **head)
{
	size_t bytes = 0;
	void *first, **tail = &first;

	/* The links of pointer-free blocks are not traced until the caller has *@head. */
	suspend_defer();
	do {
		char *const base = list->base;
		const size_t slot_bytes = list->slot_bytes;

		for (u64 bits = list->bits; bits; bits &= bits - 1) {
			tail = *tail = base + lowest_bit(bits) * slot_bytes;
			bytes += slot_bytes;
		}
		list->bits = 0;
	} while (bytes < CHAIN_BYTES && sweep_into_list(list, kind));
	*tail = NULL;
	*head = first;
	suspend_allow();
}

bool mutator_put_back(const struct block *block)
{
	struct free_list *list = mutator_find_lists(block->collected);
	size_t cls = pagemap_lookup(block->start)->cls, offset;
	u64 bit;

	if (!list)
		return false;
	list += cls;
	offset = (uintptr_t)block->start - (uintptr_t)list->base;
	/* Only a list that holds a slot is sure that its slab is still there. */
	if (!list->bits || offset >= WORD_SLOTS * block->bytes ||
	    pagemap_lookup(list->base)->states != pagemap_lookup(block->start)->states)
		return false;
	bit = 1ULL << class_slot_at(&classes[cls], offset);
	if (list->bits & bit)
		die("double free of %p in karena_gc_free()", block->start);
	if (kind_is_zeroed(block->collected))
		memset(block->start, 0, block->bytes);
	list->bits |= bit;
	return true;
}

size_t mutator_get_unreported_bytes(void)
{
	return own_mutator ? load_relaxed(&own_mutator->unreported_bytes) : 0;
}

void mutators_begin_marking_locked(void)
{
	list_for_each_entry(mutator, &mutators, struct mutator, link)
		release_slabs_locked(mutator, gc.black);
}

void mutators_reinit_child(void)
{
	for (struct link *link = mutators.first, *next; link; link = next) {
		next = link->next;
		if (container_of(link, struct mutator, link) != own_mutator)
			destroy_mutator_locked(container_of(link, struct mutator, link));
	}
}
