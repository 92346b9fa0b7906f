/* SPDX-License-Identifier: MIT */
/*
 * The private interface between libkarena and libkarena-gc.so, which must be of one release.
 * Sizes here include any padding, and a failed allocation calls no handler but one that is passed.
 */
#ifndef KARENA_GC_INTERFACE_H
#define KARENA_GC_INTERFACE_H

#include <karena/gc.h>

#include "mark/blocks.h"

enum collection_reason {
	REASON_BUDGET,
	REASON_REQUESTED,
	REASON_RELEASE, /* requested, and the heap is to shrink at once */
};

/* In the order in which they occur. A failed stop goes from EVENT_STOPPING to EVENT_END. */
enum collection_event {
	EVENT_START,
	EVENT_STOPPING,
	EVENT_STOPPED,
	EVENT_MARK_START,
	EVENT_MARK_END,
	EVENT_RESUMING,
	EVENT_RESUMED,
	EVENT_SWEEP_START,
	EVENT_SWEEP_END,
	EVENT_END,
};

enum link_strength {
	LINK_SHORT, /* cleared before finalizers run */
	LINK_LONG, /* cleared once no finalizer can revive the block */
	LINK_STRENGTHS
};

/* None may allocate a collected block, but notify() at the start and end, and the last. */
struct gc_hooks {
	bool (*allows_collection)(enum collection_reason reason);
	void (*notify)(enum collection_event event);
	void (*mark_roots)(void);
	bool (*scans_segment)(const char *object_name, void *start, size_t bytes);
	custom_scan_fn *scan_custom;
	void (*notify_finalizer_due)(void *block);
	size_t (*adjust_budget)(size_t budget_bytes, size_t free_bytes);
	size_t (*get_max_workers)(void);
	/* Called instead of running the due finalizers; returns false to have them run. */
	bool (*defer_finalizers)(void);
};

struct gc_interface {
	void (*set_hooks)(const struct gc_hooks *hooks);
	/* Returns COLLECTED_NO if there are too many kinds. */
	enum collected (*add_kind)(enum layout layout, bool is_zeroed);
	/* Of own_free_lists[@kind] from the thread pointer. */
	ptrdiff_t (*get_free_lists_offset)(enum collected kind);
	/* The size of the block that a small request gets. */
	size_t (*get_slot_bytes)(size_t bytes);

	void *(*alloc)(size_t bytes, enum collected kind);
	void *(*alloc_aligned)(size_t bytes, size_t align, enum collected kind);
	void (*alloc_list)(size_t bytes, enum collected kind, void **head);
	void *(*resize)(void *block, size_t bytes, size_t pad_bytes,
			void *(*handle_failure)(size_t size));
	void (*free)(void *block);
	bool (*find_block)(const void *address, struct block *block);
	bool (*find_block_start)(const void *start, struct block *block);
	void (*for_each_block)(block_fn *visit, void *context);

	int (*collect)(enum collection_reason reason);
	void (*collect_if_due)(size_t bytes);
	void (*get_stats)(struct karena_gc_stats *stats);
	void (*count_allocated)(ptrdiff_t bytes);
	size_t (*get_freed_bytes)(void);
	bool (*reserve_heap)(size_t bytes);
	size_t (*get_reserved_bytes)(void);
	size_t (*choose_worker_count)(size_t max_count);
	u64 (*get_time_ns)(void);

	void (*lock_world)(void);
	void (*unlock_world)(void);
	void *(*call_outside_blocking)(void *(*function)(void *argument), void *argument);
	bool (*can_suspend_caller)(void);
	void (*for_each_stopped_thread)(void (*visit)(const void *thread));

	bool (*extend_roots)(const void *start, const void *end);
	void (*clear_exclusions)(void);
	void (*clear_stack)(size_t bytes);

	/* Whether the caller is within mark_roots(), where it may call the next two. */
	bool (*is_marking_roots)(void);
	void (*mark_range)(const void *start, const void *end);
	void (*mark_range_eagerly)(const void *start, const void *end);
	/* Outside a collection every live block counts as marked. */
	void (*set_mark)(const void *address);
	bool (*is_marked)(const void *address);
	/* Within scan_custom(). */
	void (*scan_pointer)(struct worker *worker, const char *pointer);
	void (*scan_range)(struct worker *worker, const void *start, size_t word_count);

	/* These return 0 or an errno. */
	int (*swap_finalizer)(void *block, struct karena_gc_finalizer *finalizer);
	int (*add_link)(enum link_strength strength, void **link, const void *address);
	int (*move_link)(enum link_strength strength, void **link, void **new_link);
	int (*remove_link)(enum link_strength strength, void **link);
	void (*queue_all_finalizers)(void);
};

#endif /* KARENA_GC_INTERFACE_H */
