// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Pinned arenas (KARENA_OFFSET_RESIDENT): zeroed pages, all mapped when mmap() returns. They are on
 * no LRU list, so nothing swaps or migrates them, and the mapping is shared and not inherited, so
 * fork never write-protects them. A real-time thread takes no fault in one.
 *
 * The pages are charged to the cgroup that made them. Each mapping of them counts in its process's
 * pinned_vm, which unlike locked_vm can be changed under the read lock that munmap closes with.
 */
#include <linux/capability.h>
#include <linux/sched/signal.h>

#include "karena.h"

/* Each mapping owns a reference. There is one, except during mremap or after MADV_DOFORK. */
struct pinned_arena {
	struct kref ref;
	unsigned long count;
	struct page *pages[];
};

static void free_arena(struct kref *ref)
{
	struct pinned_arena *arena = container_of(ref, struct pinned_arena, ref);

	while (arena->count) {
		put_page(arena->pages[--arena->count]);
		cond_resched();
	}
	kvfree(arena);
}

static struct pinned_arena *create_arena(unsigned long pages)
{
	/* An arena that does not fit fails with -ENOMEM, and does not invoke the OOM killer. */
	const gfp_t gfp = __GFP_ACCOUNT | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	struct pinned_arena *arena;

	if (pages > totalram_pages())
		return NULL;
	arena = kvmalloc(struct_size(arena, pages, pages), GFP_KERNEL | gfp);
	if (!arena)
		return NULL;
	kref_init(&arena->ref);
	while (arena->count < pages) {
		struct page *page =
			fatal_signal_pending(current) ? NULL : alloc_page(GFP_USER | gfp);

		if (!page) {
			kref_put(&arena->ref, free_arena);
			return NULL;
		}
		arena->pages[arena->count++] = page;
		cond_resched();
	}
	return arena;
}

static void pinned_open(struct vm_area_struct *vma)
{
	struct pinned_arena *arena = vma->vm_private_data;

	kref_get(&arena->ref);
	atomic64_add(arena->count, &vma->vm_mm->pinned_vm);
}

static void pinned_close(struct vm_area_struct *vma)
{
	struct pinned_arena *arena = vma->vm_private_data;

	atomic64_sub(arena->count, &vma->vm_mm->pinned_vm);
	kref_put(&arena->ref, free_arena);
}

static int pinned_may_split(struct vm_area_struct *vma, unsigned long address)
{
	return -EINVAL;
}

/* Reached only if the process drops its own page tables, as with MADV_DONTNEED. */
static vm_fault_t pinned_fault(struct vm_fault *fault)
{
	struct pinned_arena *arena = fault->vma->vm_private_data;
	unsigned long index = fault->pgoff - PHYS_PFN(KARENA_OFFSET_RESIDENT);

	if (index >= arena->count)
		return VM_FAULT_SIGBUS;
	fault->page = arena->pages[index];
	get_page(fault->page);
	return 0;
}

static const struct vm_operations_struct pinned_operations = {
	.open = pinned_open,
	.close = pinned_close,
	.may_split = pinned_may_split,
	.fault = pinned_fault,
};

static bool is_within_memlock_limit(struct mm_struct *mm, unsigned long pages)
{
	pages += mm->locked_vm + atomic64_read(&mm->pinned_vm);
	return pages <= PHYS_PFN(rlimit(RLIMIT_MEMLOCK)) || capable(CAP_IPC_LOCK);
}

int karena_pinned_map(struct vm_area_struct *vma)
{
	unsigned long pages = vma_pages(vma);
	struct pinned_arena *arena;
	int err;

	if (!is_within_memlock_limit(vma->vm_mm, pages))
		return -EAGAIN;
	arena = create_arena(pages);
	if (!arena)
		return -ENOMEM;

	err = vm_insert_pages(vma, vma->vm_start, arena->pages, &pages);
	if (err) {
		/* The caller unmaps what was inserted, and with it the last references. */
		kref_put(&arena->ref, free_arena);
		return err;
	}
	atomic64_add(arena->count, &vma->vm_mm->pinned_vm);
	vma->vm_private_data = arena;
	vma->vm_ops = &pinned_operations;
	return 0;
}
