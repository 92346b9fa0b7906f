/* SPDX-License-Identifier: MIT */
/*
 * The types and variables of libgc 8.2. Programs compile against libgc's own headers, and may
 * assign the exported variables at any time, so each is read where it is used.
 */
#ifndef KARENA_GC_LIBGC_VARIABLES_H
#define KARENA_GC_LIBGC_VARIABLES_H

#include "gc/interface.h"

enum {
	GC_SUCCESS,
	GC_DUPLICATE,
	GC_NO_MEMORY,
	GC_UNIMPLEMENTED,
	GC_NOT_FOUND
};

#define DEFAULT_FREE_SPACE_DIVISOR 3

struct stack_base {
	void *bottom; /* the highest address */
};

typedef void *oom_fn(size_t size);
typedef void warn_fn(char *format, uintptr_t argument);
typedef void abort_fn(const char *message);
typedef void callback_fn(void);
typedef void block_callback_fn(void *block);
typedef void heap_resize_fn(uintptr_t heap_bytes);
typedef void collection_event_fn(int event);
typedef void thread_event_fn(int event, const void *thread);
typedef int stop_fn(void);
typedef int static_roots_fn(const char *object_name, void *start, size_t bytes);
typedef void *client_fn(void *data);

extern int GC_all_interior_pointers, GC_dont_expand, GC_dont_gc, GC_finalize_on_demand;
extern int GC_find_leak, GC_no_dls, GC_parallel;
extern uintptr_t GC_free_space_divisor, GC_gc_no, GC_non_gc_bytes;
extern char *GC_stackbottom;
extern oom_fn *GC_oom_fn;
extern callback_fn *GC_finalizer_notifier, *GC_push_other_roots;
extern heap_resize_fn *GC_on_heap_resize;

/* What libgc has only functions for. */
struct settings {
	int is_automatic_collection_disabled, force_unmap_on_gcollect, suspend_signal;
	size_t min_bytes_allocd;
	unsigned int marker_count; /* the collecting thread included; 0 for one on each CPU */
	bool has_mark_procedure, allows_concurrent_procedures, prints_stats;
	callback_fn *start_callback;
	collection_event_fn *on_collection_event;
	thread_event_fn *on_thread_event;
	block_callback_fn *await_finalize_proc;
	stop_fn *stop_func;
	static_roots_fn *has_static_roots;
};

extern HIDDEN struct settings settings;

/* NULL until get_collector() has set it. */
extern HIDDEN const struct gc_interface *collector;

/* Defines GC_get_NAME() and GC_set_NAME(). */
#define DEFINE_ACCESSORS(name, variable)                  \
	EXPORT typeof(variable) GC_get_##name(void)       \
	{                                                 \
		return load_acquire(&(variable));         \
	}                                                 \
	EXPORT void GC_set_##name(typeof(variable) value) \
	{                                                 \
		store_release(&(variable), value);        \
	}

#endif /* KARENA_GC_LIBGC_VARIABLES_H */
