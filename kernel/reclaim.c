// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The releaser's half of the protocol in the uapi header: finds hinted chunks, ages their idle
 * pages, and claims and zaps runs of them.
 *
 * A scan drops mmap_lock after STEPS_PER_LOCK steps and keeps only its cursor. So a writer waits
 * for the release of about one chunk, and may move or unmap arenas in between.
 */
#include <linux/migrate.h>
#include <linux/sched/signal.h>
#include <linux/userfaultfd_k.h>

#include "karena.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

#define PAGES_PER_STEP 32
#define STEPS_PER_LOCK (KARENA_CHUNK_PAGES / PAGES_PER_STEP)

/* The chunk that a step works on. @states, @hint and @claim are pinned for writing. */
struct chunk {
	struct mm_struct *mm;
	struct karena_scan *scan;
	unsigned long start;
	unsigned int pages;
	u8 *states;
	u8 *hint;
	u64 *claim;
	bool refused; /* some due pages failed karena_may_zap() */
};

struct karena_counters karena_counters;

/* Two workers that split a page shared by fork at the same time could both fail. */
static DEFINE_MUTEX(split_lock);

static long read_anonymous_counter(struct mm_struct *mm)
{
	return compat_read_mm_counter(mm, MM_ANONPAGES) + compat_read_mm_counter(mm, MM_SWAPENTS);
}

/* Resident and swapped pages. */
unsigned long karena_count_anonymous_pages(struct mm_struct *mm)
{
	return max(read_anonymous_counter(mm), 0L);
}

/* A subset of what MADV_DONTNEED accepts, with no mapping that another process can observe. */
bool karena_may_zap(struct vm_area_struct *vma)
{
	const vm_flags_t refused = VM_MAYSHARE | VM_SPECIAL | VM_HUGETLB | VM_LOCKED | VM_SEALED;

	return vma_is_anonymous(vma) && (vma->vm_flags & (VM_WRITE | refused)) == VM_WRITE &&
	       !userfaultfd_armed(vma);
}

/* mmap_lock keeps these levels of the page table from being freed. */
static bool is_pmd_mapped(struct mm_struct *mm, unsigned long address)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d = pgd_present(READ_ONCE(*pgd)) ? p4d_offset(pgd, address) : NULL;
	pud_t *pud = p4d && p4d_present(READ_ONCE(*p4d)) ? pud_offset(p4d, address) : NULL;
	pmd_t *pmd = pud && pud_present(READ_ONCE(*pud)) ? pmd_offset(pud, address) : NULL;

	return pmd && pmd_trans_huge(READ_ONCE(*pmd));
}

/*
 * A partly zapped huge page stays allocated until memory pressure. The only exported way to split
 * it is to begin migrating one of its pages; with no destination, the migration is then undone.
 */
static void split_huge_page_at(struct vm_area_struct *vma, unsigned long address)
{
	unsigned long source = 0, destination = 0;
	struct migrate_vma migration = {
		.vma = vma,
		.src = &source,
		.dst = &destination,
		.start = address,
		.end = address + PAGE_SIZE,
		.flags = MIGRATE_VMA_SELECT_SYSTEM,
	};

	if (!KARENA_CAN_SPLIT || !is_pmd_mapped(vma->vm_mm, address))
		return;
	mutex_lock(&split_lock);
	if (is_pmd_mapped(vma->vm_mm, address) && !migrate_vma_setup(&migration))
		migrate_vma_finalize(&migration);
	mutex_unlock(&split_lock);
}

/*
 * The range lies in @vma, which passed karena_may_zap(). Returns the decrease in the process's
 * anonymous pages, which neither unpopulated pages nor false states can inflate.
 */
unsigned long karena_zap(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			 bool may_split)
{
	long pages = read_anonymous_counter(vma->vm_mm);

	mmap_assert_locked(vma->vm_mm);
	if (may_split && !IS_ALIGNED(start, PMD_SIZE))
		split_huge_page_at(vma, start);
	if (may_split && !IS_ALIGNED(end, PMD_SIZE))
		split_huge_page_at(vma, end - PAGE_SIZE);
	compat_zap(vma, start, end - start);

	/* Other threads of the process may have faulted or unmapped pages meanwhile. */
	pages = clamp_t(long, pages - read_anonymous_counter(vma->vm_mm), 0, PHYS_PFN(end - start));
	atomic64_add(pages, &karena_counters.released_pages);
	trace_karena_release(vma->vm_mm, start, end - start, pages);
	return pages;
}

static bool is_idle(u8 state)
{
	return (state & ~(KARENA_PAGE_CLEAN | KARENA_PAGE_AGE_MASK)) == KARENA_PAGE_IDLE;
}

static bool is_young(u8 state)
{
	return is_idle(state) && (state & KARENA_PAGE_AGE_MASK) < KARENA_RELEASE_AGE;
}

static bool is_due(enum karena_scan_goal goal, u8 state)
{
	if (goal == KARENA_SCAN_AGE && is_young(state))
		return false;
	return is_idle(state) && !(goal == KARENA_SCAN_DIRTY && state & KARENA_PAGE_LAZY);
}

/* Returns the first page from @page up to @end that is not due. */
static unsigned int find_run_end(const struct chunk *chunk, unsigned int page, unsigned int end)
{
	while (page < end && is_due(chunk->scan->goal, READ_ONCE(chunk->states[page])))
		page++;
	return page;
}

static void age_pages(const struct chunk *chunk)
{
	unsigned int page;

	for (page = 0; page < chunk->pages; page++) {
		u8 state = READ_ONCE(chunk->states[page]);

		if (is_young(state))
			cmpxchg(&chunk->states[page], state, state + 1);
	}
}

static bool has_page(const struct chunk *chunk, bool (*matches)(u8 state))
{
	unsigned int page;

	for (page = 0; page < chunk->pages; page++)
		if (matches(READ_ONCE(chunk->states[page])))
			return true;
	return false;
}

/* A page that was marked used during the zap stays so; that thread is waiting for the claim. */
static void mark_absent(const struct chunk *chunk, unsigned int page, unsigned int end)
{
	for (; page < end; page++) {
		u8 state = READ_ONCE(chunk->states[page]);

		if (is_idle(state))
			cmpxchg(&chunk->states[page], state, KARENA_PAGE_ABSENT);
	}
}

/* Releases the pages from @first on that are still due once claimed. Returns where they end. */
static unsigned int release_run(const struct chunk *chunk, struct vm_area_struct *vma,
				unsigned int first, unsigned int end)
{
	unsigned long start = chunk->start + first * PAGE_SIZE, pages;
	struct karena_scan *scan = chunk->scan;

	/* Pairs with the barrier between the process's store of USED and its load of the claim. */
	smp_store_mb(*chunk->claim, PHYS_PFN(start) << KARENA_CLAIM_SHIFT | (end - first));
	end = find_run_end(chunk, first, end);
	if (end > first) {
		pages = karena_zap(vma, start, chunk->start + end * PAGE_SIZE, scan->may_split);
		mark_absent(chunk, first, end);
		scan->released_pages += pages;
		scan->budget_steps -= pages / PAGES_PER_STEP;
	}
	/* Pairs with the process's acquire load of the claim. */
	smp_store_release(chunk->claim, 0);
	return end;
}

/* Handles the part of a run that lies in one VMA, or in one gap. Returns where that ends. */
static unsigned int release_in_vma(struct chunk *chunk, unsigned int first, unsigned int end)
{
	unsigned long start = chunk->start + first * PAGE_SIZE;
	struct vm_area_struct *vma = find_vma(chunk->mm, start);
	bool is_mapped = vma && vma->vm_start <= start;

	if (vma)
		end = min_t(unsigned long, end,
			    PHYS_PFN((is_mapped ? vma->vm_end : vma->vm_start) - chunk->start));
	chunk->scan->budget_steps--;
	if (is_mapped && karena_may_zap(vma))
		return release_run(chunk, vma, first, end);
	chunk->refused = true;
	return end;
}

static void scan_pinned_chunk(struct chunk *chunk)
{
	bool is_ageing = chunk->scan->goal == KARENA_SCAN_AGE;
	unsigned int page, end;

	/* Pairs with the release store of the hint: pages that become idle later set it again. */
	smp_store_mb(*chunk->hint, 0);
	if (is_ageing)
		age_pages(chunk);
	for (page = 0; page < chunk->pages; page = max(end, page + 1)) {
		end = find_run_end(chunk, page, chunk->pages);
		if (end > page)
			end = release_in_vma(chunk, page, end);
	}
	if (has_page(chunk, is_idle))
		WRITE_ONCE(*chunk->hint, 1);
	/* Locked pages keep their hint, but must not keep the worker active. */
	if (!chunk->refused || (is_ageing && has_page(chunk, is_young)))
		chunk->scan->found_pages = true;
}

static int scan_chunk(struct karena_client *client, struct karena_scan *scan,
		      const struct karena_remote_mm *remote, const struct karena_arena *arena)
{
	u64 index = scan->cursor->chunk, first = index * KARENA_CHUNK_PAGES;
	const u64 addresses[] = { arena->states + first, arena->hints + index,
				  client->control_block + offsetof(struct karena_root, claim) };
	struct karena_pin pins[ARRAY_SIZE(addresses)];
	unsigned int pin_count;
	int err = 0;

	for (pin_count = 0; pin_count < ARRAY_SIZE(pins); pin_count++) {
		err = karena_remote_pin(remote, addresses[pin_count], FOLL_WRITE, &pins[pin_count]);
		if (err)
			break;
	}
	if (!err) {
		struct chunk chunk = {
			.mm = client->mm,
			.scan = scan,
			.start = arena->start + first * PAGE_SIZE,
			.pages = min_t(u64, arena->pages - first, KARENA_CHUNK_PAGES),
			.states = pins[0].data,
			.hint = pins[1].data,
			.claim = pins[2].data,
		};

		scan_pinned_chunk(&chunk);
	}
	while (pin_count--)
		karena_remote_unpin(&pins[pin_count]);
	return err;
}

/*
 * Searches one page of hints from *@chunk on. Returns 0 with *@chunk at the first that is set, or
 * an error with *@chunk at the last of the page: -ENODATA if none is set.
 */
static int find_hint(const struct karena_remote_mm *remote, u64 hints, u64 *chunk, u64 chunk_count)
{
	u64 address = hints + *chunk;
	size_t count = min_t(u64, chunk_count - *chunk, PAGE_SIZE - offset_in_page(address));
	struct karena_pin pin;
	void *hint = NULL;
	int err = karena_remote_pin(remote, address, 0, &pin);

	if (!err) {
		hint = memchr_inv(pin.data, 0, count);
		karena_remote_unpin(&pin);
	}
	*chunk += hint ? hint - pin.data : count - 1;
	return hint ? 0 : err ?: -ENODATA;
}

/* Scans at most one chunk, and advances the cursor. Returns -ENOENT at the end of the table. */
static int run_step(struct karena_client *client, struct karena_scan *scan,
		    const struct karena_remote_mm *remote, const struct karena_header *header)
{
	struct karena_cursor *cursor = scan->cursor;
	struct karena_arena arena;
	u64 chunk_count;
	int err;

	if (cursor->arena >= min_t(u32, header->arena_count, KARENA_MAX_ARENAS))
		return -ENOENT;
	err = karena_remote_read_arena(remote, header->arenas, cursor->arena, &arena);
	if (err)
		return err;
	chunk_count = DIV_ROUND_UP(arena.pages, KARENA_CHUNK_PAGES);
	if (cursor->chunk >= chunk_count || !arena.states)
		err = -EFAULT;
	err = err ?: find_hint(remote, arena.hints, &cursor->chunk, chunk_count);
	err = err ?: scan_chunk(client, scan, remote, &arena);
	scan->skipped_pages |= err == -EAGAIN;
	if (err == -EFAULT || ++cursor->chunk == chunk_count)
		*cursor = (struct karena_cursor){ .arena = cursor->arena + 1 };
	return 0;
}

static int run_steps_locked(struct karena_client *client, struct karena_scan *scan,
			    const struct karena_remote_mm *remote)
{
	long end_steps = scan->budget_steps - STEPS_PER_LOCK;
	struct karena_header header;
	int err = karena_remote_lock(remote);

	lockdep_assert_held(&client->reclaim_lock);
	if (err)
		return err;
	err = karena_client_read_header(client, remote, &header);
	for (; !err && scan->budget_steps > end_steps; scan->budget_steps--)
		err = run_step(client, scan, remote, &header);
	karena_remote_unlock(remote);

	/* A control block or table in an unsuitable mapping lists no arena. */
	if (err != -ENOENT && err != -EFAULT)
		return err;
	*scan->cursor = (struct karena_cursor){};
	return -ENOENT;
}

static int run_steps(struct karena_client *client, struct karena_scan *scan,
		     const struct karena_remote_mm *remote)
{
	int err;

	if (remote->wait_mode == KARENA_WAIT_LOCKS)
		err = mutex_lock_killable(&client->reclaim_lock);
	else
		err = mutex_trylock(&client->reclaim_lock) ? 0 : -EBUSY;
	if (err)
		return err;
	err = run_steps_locked(client, scan, remote);
	mutex_unlock(&client->reclaim_lock);
	return err;
}

/*
 * Continues @scan from its cursor. Returns 0 at the end of the heap, with the cursor rewound, or:
 *
 * -EINPROGRESS	@scan->budget_steps is exhausted
 * -EBUSY	a trylock failed
 * -EAGAIN	the control block or the arena table could not be faulted in
 * -ESRCH	the client is being detached
 * -EINTR	the caller has a fatal signal
 */
int karena_reclaim_scan(struct karena_client *client, struct karena_scan *scan,
			const struct karena_remote_mm *remote)
{
	unsigned long old_pages = scan->released_pages;
	int err = 0;

	karena_client_sample_peak(client);
	while (!err) {
		if (fatal_signal_pending(current))
			err = -EINTR;
		else if (scan->budget_steps-- <= 0)
			err = -EINPROGRESS;
		else
			err = run_steps(client, scan, remote);
		cond_resched();
	}
	if (err == -ENOENT)
		err = 0;
	atomic64_add(scan->released_pages - old_pages, &client->released_pages);
	trace_karena_scan(client->mm, scan->goal, scan->released_pages - old_pages, err);
	return err;
}
