// SPDX-License-Identifier: MIT
/* docs/integration.md describes each name. */
#include "libc/mallctl_controls.h"

#include <errno.h>
#include <karena/mallocx.h>

#include "arena/device.h"
#include "core/trim.h"
#include "debug/control.h"
#include "debug/thread_counters.h"
#include "libc/mallctl_prof.h"
#include "libc/mallctl_stats.h"
#include "reclaimer/reclaimer.h"

/* The indices that MALLOCX_ARENA() and MALLOCX_TCACHE() can encode are below these. */
#define ARENA_INDEX_LIMIT 4095
#define TCACHE_INDEX_LIMIT 4094
#define WORD_BITS 64

enum control_id {
	CTL_VERSION,
	CTL_EPOCH,
	CTL_BACKGROUND_THREAD,
	CTL_CONFIG_STATS,
	CTL_CONFIG_PROF,
	CTL_OPT_PROF,
	CTL_PROF_ACTIVE,
	CTL_PROF_DUMP,
	CTL_PROF_RESET,
	CTL_PROF_LG_SAMPLE,
	CTL_THREAD_ALLOCATED,
	CTL_THREAD_ALLOCATEDP,
	CTL_THREAD_DEALLOCATED,
	CTL_THREAD_DEALLOCATEDP,
	CTL_THREAD_TCACHE_FLUSH,
	CTL_TCACHE_CREATE,
	CTL_TCACHE_FLUSH,
	CTL_TCACHE_DESTROY,
	CTL_ARENA_DECAY,
	CTL_ARENA_PURGE,
	CTL_ARENA_DESTROY,
	CTL_ARENAS_CREATE,
	CTL_ARENAS_NARENAS,
	CTL_ARENAS_PAGE,
	CTL_ARENAS_QUANTUM,
	CTL_ARENAS_NBINS,
	CTL_BIN_SIZE,
	CTL_BIN_NREGS,
	CTL_BIN_SLAB_SIZE,
	CTL_BIN_CURREGS,
	CTL_BIN_CURSLABS,
	CTL_STATS_MAPPED,
	CTL_ARENA_MAPPED,
	CTL_ARENA_RESIDENT,
	CTL_ARENA_RETAINED,
	CTL_FIRST_STATISTIC /* then one for each of enum statistic */
};

#define CTL_STATISTIC(name) (CTL_FIRST_STATISTIC + STAT_##name)

const struct control controls[] = {
	[CTL_VERSION] = { "version", ACCESS_READ, sizeof(char *) },
	[CTL_EPOCH] = { "epoch", ACCESS_READ_WRITE, sizeof(u64) },
	[CTL_BACKGROUND_THREAD] = { "background_thread", ACCESS_READ_WRITE, sizeof(bool) },
	[CTL_CONFIG_STATS] = { "config.stats", ACCESS_READ, sizeof(bool) },
	[CTL_CONFIG_PROF] = { "config.prof", ACCESS_READ, sizeof(bool) },
	[CTL_OPT_PROF] = { "opt.prof", ACCESS_READ, sizeof(bool) },
	[CTL_PROF_ACTIVE] = { "prof.active", ACCESS_READ_WRITE, sizeof(bool) },
	[CTL_PROF_DUMP] = { "prof.dump", ACCESS_WRITE, sizeof(char *) },
	[CTL_PROF_RESET] = { "prof.reset", ACCESS_WRITE, sizeof(size_t) },
	[CTL_PROF_LG_SAMPLE] = { "prof.lg_sample", ACCESS_READ, sizeof(size_t) },
	[CTL_THREAD_ALLOCATED] = { "thread.allocated", ACCESS_READ, sizeof(u64) },
	[CTL_THREAD_ALLOCATEDP] = { "thread.allocatedp", ACCESS_READ, sizeof(u64 *) },
	[CTL_THREAD_DEALLOCATED] = { "thread.deallocated", ACCESS_READ, sizeof(u64) },
	[CTL_THREAD_DEALLOCATEDP] = { "thread.deallocatedp", ACCESS_READ, sizeof(u64 *) },
	[CTL_THREAD_TCACHE_FLUSH] = { "thread.tcache.flush", ACCESS_NONE, 0 },
	[CTL_TCACHE_CREATE] = { "tcache.create", ACCESS_CREATE, sizeof(u32) },
	[CTL_TCACHE_FLUSH] = { "tcache.flush", ACCESS_WRITE, sizeof(u32) },
	[CTL_TCACHE_DESTROY] = { "tcache.destroy", ACCESS_WRITE, sizeof(u32) },
	[CTL_ARENA_DECAY] = { "arena.#.decay", ACCESS_NONE, 0 },
	[CTL_ARENA_PURGE] = { "arena.#.purge", ACCESS_NONE, 0 },
	[CTL_ARENA_DESTROY] = { "arena.#.destroy", ACCESS_NONE, 0 },
	[CTL_ARENAS_CREATE] = { "arenas.create", ACCESS_CREATE, sizeof(u32) },
	[CTL_ARENAS_NARENAS] = { "arenas.narenas", ACCESS_READ, sizeof(u32) },
	[CTL_ARENAS_PAGE] = { "arenas.page", ACCESS_READ, sizeof(size_t) },
	[CTL_ARENAS_QUANTUM] = { "arenas.quantum", ACCESS_READ, sizeof(size_t) },
	[CTL_ARENAS_NBINS] = { "arenas.nbins", ACCESS_READ, sizeof(u32) },
	[CTL_BIN_SIZE] = { "arenas.bin.%.size", ACCESS_READ, sizeof(size_t) },
	[CTL_BIN_NREGS] = { "arenas.bin.%.nregs", ACCESS_READ, sizeof(u32) },
	[CTL_BIN_SLAB_SIZE] = { "arenas.bin.%.slab_size", ACCESS_READ, sizeof(size_t) },
#define STATISTIC(name) { "stats." name, ACCESS_READ, sizeof(size_t) }
	[CTL_BIN_CURREGS] = STATISTIC("arenas.#.bins.%.curregs"),
	[CTL_BIN_CURSLABS] = STATISTIC("arenas.#.bins.%.curslabs"),
	[CTL_STATS_MAPPED] = STATISTIC("mapped"),
	[CTL_ARENA_MAPPED] = STATISTIC("arenas.#.mapped"),
	[CTL_ARENA_RESIDENT] = STATISTIC("arenas.#.resident"),
	[CTL_ARENA_RETAINED] = STATISTIC("arenas.#.retained"),
	[CTL_STATISTIC(ALLOCATED_BYTES)] = STATISTIC("allocated"),
	[CTL_STATISTIC(ACTIVE_BYTES)] = STATISTIC("active"),
	[CTL_STATISTIC(METADATA_BYTES)] = STATISTIC("metadata"),
	[CTL_STATISTIC(RESIDENT_BYTES)] = STATISTIC("resident"),
	[CTL_STATISTIC(RETAINED_BYTES)] = STATISTIC("retained"),
	[CTL_STATISTIC(ACTIVE_PAGES)] = STATISTIC("arenas.#.pactive"),
	[CTL_STATISTIC(DIRTY_PAGES)] = STATISTIC("arenas.#.pdirty"),
	[CTL_STATISTIC(MUZZY_PAGES)] = STATISTIC("arenas.#.pmuzzy"),
	[CTL_STATISTIC(SMALL_BYTES)] = STATISTIC("arenas.#.small.allocated"),
	[CTL_STATISTIC(LARGE_BYTES)] = STATISTIC("arenas.#.large.allocated"),
};

const size_t control_count = ARRAY_SIZE(controls);
static_assert(ARRAY_SIZE(controls) == (size_t)CTL_FIRST_STATISTIC + STAT_COUNT);

/* The indices that the program has created and not destroyed. Atomic, so fork needs no lock. */
struct index_set {
	u64 words[MALLCTL_ARENAS_ALL / WORD_BITS];
	size_t max_index; /* ever created */
};

static SPARSE struct index_set created_arenas, created_tcaches;

/* Adds the lowest absent index from @first up to, and excluding, @limit. False if there is none. */
static bool add_index(struct index_set *set, size_t first, size_t limit, u64 *result)
{
	for (size_t index = first; index < limit; index++) {
		u64 *word = &set->words[index / WORD_BITS], bit = 1ULL << index % WORD_BITS;

		if (load_relaxed(word) & bit ||
		    __atomic_fetch_or(word, bit, __ATOMIC_RELAXED) & bit)
			continue;
		store_max(&set->max_index, index);
		*result = index;
		return true;
	}
	return false;
}

/* Returns false if @index is absent. */
static bool remove_index(struct index_set *set, size_t index)
{
	u64 bit = 1ULL << index % WORD_BITS;

	return index / WORD_BITS < ARRAY_SIZE(set->words) &&
	       __atomic_fetch_and(&set->words[index / WORD_BITS], ~bit, __ATOMIC_RELAXED) & bit;
}

static size_t get_arena_count(void)
{
	return load_relaxed(&created_arenas.max_index) + 1;
}

/* The count of arenas is an older spelling of MALLCTL_ARENAS_ALL, which Redis uses. */
bool control_index_is_valid(char placeholder, size_t index)
{
	if (placeholder == BIN_PLACEHOLDER)
		return index < SMALL_CLASSES;
	return index <= get_arena_count() || index == MALLCTL_ARENAS_ALL;
}

static u64 read_statistic(const struct control_request *request)
{
	if (request->arena && request->arena < get_arena_count())
		return 0;
	switch (request->id) {
	case CTL_BIN_CURREGS:
		return snapshot_get_bin(request->bin).slot_count;
	case CTL_BIN_CURSLABS:
		return snapshot_get_bin(request->bin).slab_count;
	/* jemalloc counts released pages as retained, and not as mapped. */
	case CTL_STATS_MAPPED:
	case CTL_ARENA_MAPPED:
	case CTL_ARENA_RESIDENT:
		return snapshot_get_statistic(STAT_RESIDENT_BYTES);
	case CTL_ARENA_RETAINED:
		return snapshot_get_statistic(STAT_RETAINED_BYTES);
	default:
		return snapshot_get_statistic(request->id - CTL_FIRST_STATISTIC);
	}
}

static const u64 *start_counter(size_t id)
{
	thread_counters_start();
	return id == CTL_THREAD_ALLOCATED || id == CTL_THREAD_ALLOCATEDP ?
		       &thread_counters.allocated_bytes :
		       &thread_counters.freed_bytes;
}

static u64 read_value(const struct control_request *request)
{
	switch (request->id) {
	case CTL_VERSION:
		return (uintptr_t)MALLCTL_VERSION;
	case CTL_BACKGROUND_THREAD:
		return device.reclaims || reclaimer_is_running();
	case CTL_CONFIG_STATS:
	case CTL_CONFIG_PROF:
	case CTL_OPT_PROF:
		return true;
	case CTL_PROF_LG_SAMPLE:
		return prof_get_lg_sample();
	case CTL_THREAD_ALLOCATED:
	case CTL_THREAD_DEALLOCATED:
		return *start_counter(request->id);
	case CTL_THREAD_ALLOCATEDP:
	case CTL_THREAD_DEALLOCATEDP:
		return (uintptr_t)start_counter(request->id);
	case CTL_ARENAS_NARENAS:
		return get_arena_count();
	case CTL_ARENAS_PAGE:
		return page_bytes;
	case CTL_ARENAS_QUANTUM:
		return MIN_ALIGN;
	case CTL_ARENAS_NBINS:
		return SMALL_CLASSES;
	case CTL_BIN_SIZE:
		return classes[request->bin].bytes;
	case CTL_BIN_NREGS:
		return classes[request->bin].slots;
	case CTL_BIN_SLAB_SIZE:
		return classes[request->bin].slab_bytes;
	default:
		return read_statistic(request);
	}
}

static void flush_own_tcache(void)
{
	struct tcache *tcache = thread_enter();

	if (!tcache)
		return;
	tcache_reset(tcache);
	tcache_end_call(tcache);
	trim_poll(0);
}

int control_run(struct control_request *request)
{
	switch (request->id) {
	case CTL_EPOCH:
		if (request->has_new_value)
			snapshot_refresh();
		request->old_value = snapshot_get_epoch();
		return 0;
	case CTL_BACKGROUND_THREAD:
		request->old_value = read_value(request);
		/* A trace or a leak report would show the thread's allocations as the program's. */
		if (request->has_new_value)
			reclaimer_set_enabled(request->new_value && !modes_intercept_all());
		return 0;
	case CTL_PROF_ACTIVE:
		request->old_value = karena_profile_is_active();
		return request->has_new_value ? prof_set_active(request->new_value) : 0;
	case CTL_PROF_DUMP:
		return prof_dump((const char *)(uintptr_t)request->new_value);
	case CTL_PROF_RESET:
		return prof_reset(request->has_new_value ? &request->new_value : NULL);
	case CTL_TCACHE_CREATE:
		return add_index(&created_tcaches, 0, TCACHE_INDEX_LIMIT, &request->old_value) ?
			       0 :
			       EFAULT;
	case CTL_TCACHE_FLUSH:
		if (!request->has_new_value)
			return EINVAL;
		[[fallthrough]];
	case CTL_THREAD_TCACHE_FLUSH:
		flush_own_tcache();
		return 0;
	case CTL_TCACHE_DESTROY:
		if (!request->has_new_value)
			return EINVAL;
		return remove_index(&created_tcaches, request->new_value) ? 0 : EFAULT;
	case CTL_ARENAS_CREATE:
		return add_index(&created_arenas, 1, ARENA_INDEX_LIMIT, &request->old_value) ?
			       0 :
			       EAGAIN;
	case CTL_ARENA_DESTROY:
		return remove_index(&created_arenas, request->arena) ? 0 : EFAULT;
	case CTL_ARENA_DECAY:
		decay_read_clock();
		trim_poll(PTRDIFF_MAX / 2);
		return 0;
	case CTL_ARENA_PURGE:
		trim_heap();
		return 0;
	default:
		request->old_value = read_value(request);
		return 0;
	}
}
