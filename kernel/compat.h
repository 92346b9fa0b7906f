/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The differences between kernels from 6.1 on. Kbuild's probes define KARENA_HAVE_*. */
#ifndef KARENA_COMPAT_H
#define KARENA_COMPAT_H

#include <linux/list_lru.h>
#include <linux/mm.h>
#include <linux/sched/coredump.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/swap.h>

#ifndef CONFIG_64BIT
#error karena needs a 64-bit kernel
#endif

#if defined(KARENA_HAVE_ZAP_VMA_RANGE)
#define compat_zap zap_vma_range
#elif defined(KARENA_HAVE_ZAP_PAGE_RANGE_SINGLE)
#define compat_zap(vma, start, bytes) zap_page_range_single(vma, start, bytes, NULL)
#elif defined(KARENA_HAVE_ZAP_PAGE_RANGE)
#define compat_zap zap_page_range
#endif

#if defined(compat_zap) && !defined(KARENA_NO_ZAP)
#define KARENA_CAN_ZAP true
#else
#define KARENA_CAN_ZAP false
#undef compat_zap
#define compat_zap(...) WARN_ON_ONCE(true)
#endif

/*
 * migrate_vma_setup() used to leak its reference to a huge page that it found locked. The change
 * that added MIGRATE_VMA_SELECT_COMPOUND replaced that code.
 */
#if defined(KARENA_HAVE_MIGRATE_COMPOUND) && defined(CONFIG_DEVICE_MIGRATION)
#define KARENA_CAN_SPLIT true
#else
#define KARENA_CAN_SPLIT false
#endif

/* ->mmap_prepare() may not allocate, so it is usable only together with vm_ops->mapped(). */
#if defined(KARENA_HAVE_VM_OPS_MAPPED) && defined(KARENA_HAVE_LEGACY_VMA_FLAGS)
#define KARENA_USE_MMAP_PREPARE
#endif

#if defined(KARENA_NO_ARENA) || \
	(defined(KARENA_USE_MMAP_PREPARE) && !defined(KARENA_HAVE_DESC_SET_ANONYMOUS))
#define KARENA_ARENA_FEATURES 0
#define vma_desc_set_anonymous(...) WARN_ON_ONCE(true)
#elif defined(KARENA_USE_MMAP_PREPARE)
#define KARENA_ARENA_FEATURES KARENA_FEATURE_ARENA
#else
#define KARENA_ARENA_FEATURES (KARENA_FEATURE_ARENA | KARENA_FEATURE_ARENA_NO_FILE)
#endif

#ifndef VM_SEALED
#define VM_SEALED 0
#endif

#ifndef kzalloc_obj
#define kzalloc_obj(object, gfp) kzalloc(sizeof(object), gfp)
#define kvmalloc_obj(object, gfp) kvmalloc(sizeof(object), gfp)
#endif

/* One of the MM_* page counters. Updates that other threads have batched can make it negative. */
static inline long compat_read_mm_counter(struct mm_struct *mm, int counter)
{
#ifdef KARENA_HAVE_MM_RSS_STAT
	long pages = atomic_long_read(&mm->rss_stat.count[counter]);

#ifdef SPLIT_RSS_COUNTING
	if (current->mm == mm)
		pages += current->rss_stat.count[counter];
#endif
	return pages;
#else
	return percpu_counter_sum(&mm->rss_stat[counter]);
#endif
}

static inline unsigned long compat_count_mm_pages(struct mm_struct *mm, int counter)
{
	return max(compat_read_mm_counter(mm, counter), 0L);
}

#ifndef KARENA_HAVE_MM_FLAGS_TEST
#define mm_flags_test(flag, mm) test_bit(flag, &(mm)->flags)
#endif

#ifndef KARENA_HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

/* The series that added mm_account_reclaimed_pages() made cgroup reclaim ignore that count. */
#ifdef KARENA_HAVE_ACCOUNT_RECLAIMED
#define KARENA_MEMCG_COUNTS_SHRINKERS false
#else
#define KARENA_MEMCG_COUNTS_SHRINKERS true

static inline void mm_account_reclaimed_pages(unsigned long pages)
{
	if (current->reclaim_state)
		current->reclaim_state->reclaimed_slab += pages;
}
#endif

/* Calls get_user_pages_remote() or pin_user_pages_remote() for one page. */
#ifdef KARENA_HAVE_GUP_VMAS
#define compat_call_gup(gup, mm, address, flags, page) gup(mm, address, 1, flags, page, NULL, NULL)
#else
#define compat_call_gup(gup, mm, address, flags, page) gup(mm, address, 1, flags, page, NULL)
#endif

#ifdef KARENA_HAVE_SHRINKER_ALLOC
static inline struct shrinker *compat_alloc_shrinker(const struct shrinker *model, const char *name)
{
	struct shrinker *shrinker = shrinker_alloc(model->flags, "%s", name);

	if (shrinker) {
		shrinker->count_objects = model->count_objects;
		shrinker->scan_objects = model->scan_objects;
		shrinker->batch = model->batch;
		shrinker->seeks = model->seeks;
	}
	return shrinker;
}
#else
/* This also registers the shrinker, so @model->count_objects can be called from now on. */
static inline struct shrinker *compat_alloc_shrinker(const struct shrinker *model, const char *name)
{
	struct shrinker *shrinker = kmemdup(model, sizeof(*model), GFP_KERNEL);

	if (shrinker && register_shrinker(shrinker, "%s", name)) {
		kfree(shrinker);
		return NULL;
	}
	return shrinker;
}

static inline void shrinker_register(struct shrinker *shrinker)
{
}

static inline void shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(shrinker);
}
#endif

#ifndef KARENA_HAVE_LIST_LRU_ADD_OBJ
#define list_lru_add_obj list_lru_add
#define list_lru_del_obj list_lru_del
#endif

/* The parameters of a list_lru_walk_cb between the item and the argument. */
#ifdef KARENA_HAVE_LRU_WALK_LOCK
#define COMPAT_LRU_PARAMETERS struct list_lru_one *list, spinlock_t *lock
#else
#define COMPAT_LRU_PARAMETERS struct list_lru_one *list
#endif

#endif /* KARENA_COMPAT_H */
