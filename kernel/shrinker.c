// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Releases idle pages of any age under global or cgroup memory pressure. It zaps them itself,
 * because a charge does not wait for the worker. It only tries locks, takes no fault and splits no
 * huge page, and passes a client that needs more to the worker.
 *
 * Reclaim finds a client through an LRU entry: a small object that is charged to the process's
 * cgroup, and is therefore on that cgroup's part of a list_lru.
 */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "karena.h"
#include "trace.h"

/* Before it calls the shrinker, reclaim frees a batch from the LRU, which can be a huge page. */
#define LIMIT_MARGIN_PAGES (2 * KARENA_CHUNK_PAGES)

struct karena_lru_entry {
	struct list_head link;
	struct karena_client *client;
	u64 memcg_serial; /* unlike a pointer, it is never reused */
};

static struct kmem_cache *entry_cache;
static struct list_lru entries;
static struct shrinker *shrinker;
static bool entries_ready;
static void (*request_urgent_scan)(struct karena_client *client, enum karena_scan_goal goal);

static u64 get_memcg_serial(struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	if (memcg)
		return memcg->css.serial_nr;
#endif
	return 0;
}

/* The inode number of the cgroup's directory. */
static u64 get_cgroup_id(struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	if (memcg)
		return cgroup_id(memcg->css.cgroup);
#endif
	return 0;
}

static struct karena_lru_entry *create_entry(struct karena_client *client, struct mem_cgroup *memcg)
{
	/* __GFP_HIGH forces the charge in a cgroup at its limit, which needs the entry most. */
	const gfp_t gfp = GFP_NOWAIT | __GFP_HIGH | __GFP_NOWARN;
	struct mem_cgroup *old_memcg = set_active_memcg(memcg);
	struct karena_lru_entry *entry = kmem_cache_alloc_lru(entry_cache, &entries, gfp);

	set_active_memcg(old_memcg);
	if (!entry)
		return NULL;
	INIT_LIST_HEAD(&entry->link);
	entry->client = client;
	entry->memcg_serial = get_memcg_serial(memcg);
	list_lru_add_obj(&entries, &entry->link);
	return entry;
}

void karena_shrinker_remove_locked(struct karena_client *client)
{
	lockdep_assert_held(&client->lock);
	if (!client->lru_entry)
		return;
	list_lru_del_obj(&entries, &client->lru_entry->link);
	kmem_cache_free(entry_cache, client->lru_entry);
	client->lru_entry = NULL;
}

/*
 * Lists @client under the current cgroup of its process, and returns that cgroup's id. If the
 * allocation fails, the worker's next run retries it.
 */
u64 karena_shrinker_add_locked(struct karena_client *client)
{
	/* During a fork, the parent supplies its own cgroup, and the worker keeps the entry. */
	struct mm_struct *mm = karena_mm_is_forking(client->mm) ? current->mm : client->mm;
	struct mem_cgroup *memcg;
	u64 id;

	lockdep_assert_held(&client->lock);
	if (!mm)
		return 0;
	memcg = get_mem_cgroup_from_mm(mm);
	if (!client->lru_entry || client->lru_entry->memcg_serial != get_memcg_serial(memcg)) {
		karena_shrinker_remove_locked(client);
		client->lru_entry = create_entry(client, memcg);
	}
	id = get_cgroup_id(memcg);
	mem_cgroup_put(memcg);
	return id;
}

static enum lru_status get_entry_client(struct list_head *link, COMPAT_LRU_PARAMETERS, void *result)
{
	struct karena_lru_entry *entry = container_of(link, struct karena_lru_entry, link);

	/* The entry is removed before the doorbell drops its reference. */
	kref_get(&entry->client->ref);
	*(struct karena_client **)result = entry->client;
	return LRU_ROTATE;
}

static void shrink_next_client(struct shrink_control *control, struct karena_scan *scan,
			       enum karena_scan_goal worker_goal)
{
	struct karena_remote_mm remote = { .wait_mode = KARENA_WAIT_NONE };
	struct karena_client *client = NULL;
	unsigned long count = 1;
	int err;

	list_lru_walk_one(&entries, control->nid, control->memcg, get_entry_client, &client,
			  &count);
	if (!client)
		return;
	remote.mm = client->mm;
	scan->cursor = &client->shrinker_cursor;
	scan->skipped_pages = false;
	err = karena_reclaim_scan(client, scan, &remote);
	if (err == -EAGAIN || err == -EBUSY || scan->skipped_pages)
		request_urgent_scan(client, worker_goal);
	karena_client_put(client);
}

/* Whether @memcg or an ancestor is within LIMIT_MARGIN_PAGES of memory.high or memory.max. */
static bool is_near_limit(struct mem_cgroup *memcg)
{
#ifdef CONFIG_MEMCG
	struct page_counter *counter;

	for (counter = memcg ? &memcg->memory : NULL; counter; counter = counter->parent)
		if (page_counter_read(counter) + LIMIT_MARGIN_PAGES >
		    min(READ_ONCE(counter->high), READ_ONCE(counter->max)))
			return true;
#endif
	return false;
}

/*
 * The LRU evicts older page cache before lazy pages, so a zap of those preserves the cache if
 * reclaim then stops: kswapd rechecks the watermarks, and a charge the cgroup's usage. But
 * memory.reclaim goes by its count of reclaimed pages, and would evict others in their place.
 * That count never includes the worker's pages, and since Linux 6.4 not the shrinker's.
 */
static unsigned long scan_objects(struct shrinker *self, struct shrink_control *control)
{
	bool rechecks_usage = current_is_kswapd() || is_near_limit(control->memcg);
	enum karena_scan_goal worker_goal = rechecks_usage ? KARENA_SCAN_ALL : KARENA_SCAN_DIRTY;
	struct karena_scan scan = {
		.goal = KARENA_MEMCG_COUNTS_SHRINKERS ? KARENA_SCAN_ALL : worker_goal,
		.budget_steps = KARENA_SLICE_STEPS,
	};
	unsigned long client_count = list_lru_shrink_count(&entries, control);

	while (client_count-- && scan.budget_steps > 0)
		shrink_next_client(control, &scan, worker_goal);
	trace_karena_shrink(get_cgroup_id(control->memcg), scan.released_pages);
	atomic64_add(scan.released_pages, &karena_counters.shrinker_released_pages);
	mm_account_reclaimed_pages(scan.released_pages);
	return scan.released_pages ?: SHRINK_STOP;
}

/*
 * The number of idle pages is unknown without a scan. With seeks == 0, reclaim scans half of this
 * count at any priority, which is one slice for each client.
 */
static unsigned long count_objects(struct shrinker *self, struct shrink_control *control)
{
	/* Pairs with the store in karena_shrinker_init(). */
	if (!smp_load_acquire(&entries_ready))
		return 0;
	return 2 * list_lru_shrink_count(&entries, control) ?: SHRINK_EMPTY;
}

/* @request_scan is called for a client that cannot be scanned without a wait or a fault. */
int karena_shrinker_init(void (*request_scan)(struct karena_client *, enum karena_scan_goal))
{
	static const struct shrinker model = {
		.count_objects = count_objects,
		.scan_objects = scan_objects,
		.batch = 1,
		.flags = SHRINKER_MEMCG_AWARE | SHRINKER_NUMA_AWARE,
	};

	request_urgent_scan = request_scan;
	entry_cache = KMEM_CACHE(karena_lru_entry, SLAB_ACCOUNT);
	if (!entry_cache)
		return -ENOMEM;
	shrinker = compat_alloc_shrinker(&model, "karena");
	if (!shrinker)
		goto destroy_cache;
	if (list_lru_init_memcg(&entries, shrinker))
		goto free_shrinker;
	/* Pairs with the load in count_objects(). */
	smp_store_release(&entries_ready, true);
	shrinker_register(shrinker);
	return 0;

free_shrinker:
	shrinker_free(shrinker);
destroy_cache:
	kmem_cache_destroy(entry_cache);
	return -ENOMEM;
}

void karena_shrinker_exit(void)
{
	shrinker_free(shrinker);
	list_lru_destroy(&entries);
	kmem_cache_destroy(entry_cache);
}
