// SPDX-License-Identifier: MIT
/*
 * Lets a program that uses <karena/gc.h> link with this library alone. These names
 * are for the linker: the loader finds those of libkarena first.
 */
#include <stdlib.h>

#include "base/util.h"

__attribute__((used)) static void never_called(void)
{
	abort();
}

ALIAS(karena_gc_add_link, never_called);
ALIAS(karena_gc_add_roots, never_called);
ALIAS(karena_gc_add_stack, never_called);
ALIAS(karena_gc_alloc, never_called);
ALIAS(karena_gc_alloc_noscan, never_called);
ALIAS(karena_gc_alloc_root, never_called);
ALIAS(karena_gc_base, never_called);
ALIAS(karena_gc_call_blocking, never_called);
ALIAS(karena_gc_collect, never_called);
ALIAS(karena_gc_defer_finalizers, never_called);
ALIAS(karena_gc_exclude_roots, never_called);
ALIAS(karena_gc_free, never_called);
ALIAS(karena_gc_get_private_interface, never_called);
ALIAS(karena_gc_is_paused, never_called);
ALIAS(karena_gc_pause, never_called);
ALIAS(karena_gc_realloc, never_called);
ALIAS(karena_gc_remove_link, never_called);
ALIAS(karena_gc_remove_roots, never_called);
ALIAS(karena_gc_remove_roots_within, never_called);
ALIAS(karena_gc_remove_stack, never_called);
ALIAS(karena_gc_resume, never_called);
ALIAS(karena_gc_run_finalizers, never_called);
ALIAS(karena_gc_set_finalizer, never_called);
ALIAS(karena_gc_set_heap_limit, never_called);
ALIAS(karena_gc_set_oom_handler, never_called);
ALIAS(karena_gc_set_parallel, never_called);
ALIAS(karena_gc_set_warning_handler, never_called);
ALIAS(karena_gc_stats, never_called);
ALIAS(karena_gc_switch_stack, never_called);
ALIAS(karena_gc_usable_size, never_called);
ALIAS(karena_gc_weak_get, never_called);
ALIAS(karena_gc_weak_new, never_called);
