// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Reads and writes the state that a process keeps in its own memory.
 *
 * Access is by short pins of single pages under mmap_lock, never through user addresses. Only
 * private memory that the process could write itself is touched, and no fault is taken whose
 * completion the process controls.
 */
#include <linux/memcontrol.h>
#include <linux/pkeys.h>
#include <linux/sched/mm.h>
#include <linux/userfaultfd_k.h>

#include "karena.h"

/* How far the faults of the module may take a cgroup past memory.max. */
#define OVERCHARGE_PAGES 256

/* Until fork() has finished, the child that owns @mm is in the root cgroup. */
bool karena_mm_is_forking(struct mm_struct *mm)
{
	bool is_forking = false;
#ifdef CONFIG_MEMCG
	struct task_struct *owner;

	rcu_read_lock();
	owner = rcu_dereference(mm->owner);
	is_forking = owner && READ_ONCE(owner->__state) == TASK_NEW;
	rcu_read_unlock();
#endif
	return is_forking;
}

/* The least of memory.max - memory.current over @memcg and its ancestors; it can be negative. */
static long get_margin_pages(struct mem_cgroup *memcg)
{
	long pages = LONG_MAX;
#ifdef CONFIG_MEMCG
	struct page_counter *counter;

	for (counter = memcg ? &memcg->memory : NULL; counter; counter = counter->parent)
		pages = min_t(long, pages, READ_ONCE(counter->max) - page_counter_read(counter));
#endif
	return pages;
}

/* Returns -ESRCH if the address space is being torn down; -EBUSY or -EINTR without the lock. */
int karena_remote_lock(const struct karena_remote_mm *remote)
{
	struct mm_struct *mm = remote->mm;
	int err;

	/* A fault would be charged to the root cgroup. */
	if (karena_mm_is_forking(mm))
		return -EBUSY;
	if (!mmget_not_zero(mm))
		return -ESRCH;
	if (remote->wait_mode == KARENA_WAIT_LOCKS)
		err = mmap_read_lock_killable(mm);
	else
		err = mmap_read_trylock(mm) ? 0 : -EBUSY;
	if (err) {
		mmput_async(mm);
		return err;
	}
	/* A failed fork leaves an invalid VMA tree, and the OOM reaper discards page contents. */
	if (mm_flags_test(MMF_UNSTABLE, mm) || mm_flags_test(MMF_OOM_SKIP, mm)) {
		karena_remote_unlock(remote);
		return -ESRCH;
	}
	return 0;
}

void karena_remote_unlock(const struct karena_remote_mm *remote)
{
	mmap_read_unlock(remote->mm);
	/* The last mmput() runs exit_mmap(), which must not delay the worker or reclaim. */
	mmput_async(remote->mm);
}

static bool may_hold_state(struct vm_area_struct *vma)
{
	const vm_flags_t required = VM_READ | VM_WRITE;
	const vm_flags_t refused = VM_MAYSHARE | VM_SPECIAL | VM_HUGETLB;

	if (!vma || (vma->vm_flags & (required | refused)) != required)
		return false;
	/* A remote pin ignores protection keys. */
	return !userfaultfd_armed(vma) && !vma_pkey(vma);
}

static bool may_fault(struct vm_area_struct *vma)
{
	struct inode *inode;

	if (vma_is_anonymous(vma))
		return true;
	if (!vma->vm_file)
		return false;
	/* A program's .data is allowed, but not on FUSE, whose server may never reply. */
	inode = file_inode(vma->vm_file);
	return S_ISREG(inode->i_mode) && !(inode->i_sb->s_type->fs_flags & FS_HAS_SUBTYPE);
}

/* A reader takes a plain reference, because FOLL_PIN would unshare a page that fork has shared. */
static long get_remote_page(struct mm_struct *mm, u64 address, unsigned int flags,
			    struct page **page)
{
	/* FOLL_DUMP: a hole returns -EFAULT and is not populated. */
	flags |= FOLL_DUMP;
	if (flags & FOLL_WRITE)
		return compat_call_gup(pin_user_pages_remote, mm, address & PAGE_MASK, flags, page);
	return compat_call_gup(get_user_pages_remote, mm, address & PAGE_MASK, flags, page);
}

static bool is_present(struct mm_struct *mm, u64 address)
{
	struct page *page;

	if (get_remote_page(mm, address, FOLL_NOFAULT, &page) != 1)
		return false;
	put_page(page);
	return true;
}

/*
 * What the fault allocates, page tables included, is charged to the process. Breaking COW at the
 * cgroup's limit skips reclaim, which could not take our reclaim_lock and might end in an OOM kill.
 */
static long fault_remote_page(struct mm_struct *mm, u64 address, unsigned int flags,
			      struct page **page)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(mm);
	struct mem_cgroup *old_memcg = set_active_memcg(memcg);
	long margin_pages = get_margin_pages(memcg), result;

	if (abs(margin_pages) < OVERCHARGE_PAGES && is_present(mm, address)) {
		unsigned int task_flags = memalloc_noreclaim_save();

		result = get_remote_page(mm, address, flags, page);
		memalloc_noreclaim_restore(task_flags);
	} else {
		result = get_remote_page(mm, address, flags, page);
	}
	set_active_memcg(old_memcg);
	mem_cgroup_put(memcg);
	return result;
}

/*
 * @gup_flags is FOLL_WRITE or 0. Returns -EFAULT for an unsuitable mapping, -ENODATA for a page
 * that was never written, and -EAGAIN if a fault fails or is not allowed. Without a fault, a hole
 * cannot be told from a page that is swapped out or migrating, so it too returns -EAGAIN.
 */
int karena_remote_pin(const struct karena_remote_mm *remote, u64 address, unsigned int gup_flags,
		      struct karena_pin *pin)
{
	struct vm_area_struct *vma = vma_lookup(remote->mm, address);
	long result;

	if (!may_hold_state(vma))
		return -EFAULT;
	result = get_remote_page(remote->mm, address, gup_flags | FOLL_NOFAULT, &pin->page);
	if (result != 1) {
		if (!may_fault(vma))
			return -EFAULT;
		if (remote->wait_mode == KARENA_WAIT_NONE)
			return -EAGAIN;
		result = fault_remote_page(remote->mm, address, gup_flags, &pin->page);
	}
	if (result != 1)
		return result == -EFAULT || result == -EHWPOISON ? -ENODATA : -EAGAIN;
	pin->gup_flags = gup_flags;
	pin->data = page_address(pin->page) + offset_in_page(address);
	return 0;
}

/* FOLL_WRITE has dirtied the page, and reclaim does not clean a pinned one. */
void karena_remote_unpin(struct karena_pin *pin)
{
	if (pin->gup_flags & FOLL_WRITE)
		unpin_user_page(pin->page);
	else
		put_page(pin->page);
}

/* Copies whole words in address order, so that a concurrent store tears none. */
static int read_in_page(const struct karena_remote_mm *remote, u64 address, u64 *to, size_t bytes)
{
	struct karena_pin pin;
	int err = karena_remote_pin(remote, address, 0, &pin);
	size_t i;

	if (err == -ENODATA) {
		memset(to, 0, bytes);
		return 0;
	}
	if (err)
		return err;
	for (i = 0; i < bytes / sizeof(u64); i++)
		to[i] = READ_ONCE(((u64 *)pin.data)[i]);
	karena_remote_unpin(&pin);
	return 0;
}

/* @bytes is a multiple of 8. Returns -EFAULT or -EAGAIN as karena_remote_pin() does. */
int karena_remote_read(const struct karena_remote_mm *remote, u64 address, void *to, size_t bytes)
{
	if (!IS_ALIGNED(address, sizeof(u64)))
		return -EFAULT;
	while (bytes) {
		size_t part = min_t(size_t, bytes, PAGE_SIZE - offset_in_page(address));
		int err = read_in_page(remote, address, to, part);

		if (err)
			return err;
		address += part;
		to += part;
		bytes -= part;
	}
	return 0;
}

static bool is_valid_arena(const struct mm_struct *mm, const struct karena_arena *arena)
{
	return PAGE_ALIGNED(arena->start) && arena->start < mm->task_size &&
	       arena->pages <= min_t(u64, PHYS_PFN(mm->task_size - arena->start), mm->total_vm) &&
	       IS_ALIGNED(arena->states, KARENA_CHUNK_PAGES) &&
	       !(arena->flags & ~KARENA_ARENA_METADATA) && !arena->reserved;
}

/* Reads an entry of the arena table. One that is vacant, changing or invalid gets 0 pages. */
int karena_remote_read_arena(const struct karena_remote_mm *remote, u64 table, u32 index,
			     struct karena_arena *arena)
{
	u64 entry = table + index * sizeof(*arena);
	u64 start;
	int err;

	arena->pages = 0;
	err = karena_remote_read(remote, entry, &start, sizeof(start));
	if (err || !start)
		return err;

	/*
	 * The entry can be reused meanwhile, but not for the same address, whose munmap() waits for
	 * mmap_lock. This barrier pairs with the process's release store of @start.
	 */
	smp_rmb();
	err = karena_remote_read(remote, entry, arena, sizeof(*arena));
	/* Pairs with the process clearing @start before it changes the other fields. */
	smp_rmb();
	err = err ?: karena_remote_read(remote, entry, &arena->start, sizeof(start));
	if (err || arena->start != start || !is_valid_arena(remote->mm, arena))
		arena->pages = 0;
	return err;
}
