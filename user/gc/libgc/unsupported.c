// SPDX-License-Identifier: MIT
/* The rest of libgc's functions, so that no call reaches the real libgc and its separate heap. */
#include "gc/libgc/init.h"
#include "gc/libgc/log.h"

#define DEFINE_MISSING(name)                   \
	EXPORT void name(void)                 \
	{                                      \
		die_of_missing_feature(#name); \
	}

DEFINE_MISSING(GC_clear_mark_bit)
DEFINE_MISSING(GC_dump_finalization)
DEFINE_MISSING(GC_dump_regions)
DEFINE_MISSING(GC_finalized_malloc)
DEFINE_MISSING(GC_init_finalized_malloc)
DEFINE_MISSING(GC_is_tmp_root)
DEFINE_MISSING(GC_print_free_list)
DEFINE_MISSING(GC_push_finalizer_structures)
DEFINE_MISSING(GC_register_describe_type_fn)
DEFINE_MISSING(GC_register_disclaim_proc)
DEFINE_MISSING(GC_start_world_external)
DEFINE_MISSING(GC_stop_world_external)
DEFINE_MISSING(GC_toggleref_add)

EXPORT void GC_set_find_leak(int is_enabled)
{
	if (is_enabled)
		die_of_missing_feature("GC_set_find_leak(1)");
}

EXPORT int GC_get_find_leak(void)
{
	return GC_find_leak;
}

EXPORT void GC_set_pages_executable(int is_enabled)
{
	if (is_enabled)
		die_of_missing_feature("GC_set_pages_executable(1)");
}

EXPORT int GC_get_pages_executable(void)
{
	return 0;
}

/* As a libgc without incremental collection: it stays off, and needs no write barrier. */
ALIAS(GC_incremental_protection_needs, GC_get_pages_executable);
ALIAS(GC_is_incremental_mode, GC_get_pages_executable);

EXPORT void GC_enable_incremental(void)
{
	get_collector();
}

/* What these ask for always holds. Their arguments are ignored. */
EXPORT void GC_noop1(void)
{
}
ALIAS(GC_atfork_child, GC_noop1);
ALIAS(GC_atfork_parent, GC_noop1);
ALIAS(GC_atfork_prepare, GC_noop1);
ALIAS(GC_set_handle_fork, GC_noop1);
ALIAS(GC_register_displacement, GC_noop1);
ALIAS(GC_debug_register_displacement, GC_noop1);
ALIAS(GC_register_altstack, GC_noop1);

/* These do nothing in libgc either, on Linux and without incremental collection. */
ALIAS(GC_change_stubborn, GC_noop1);
ALIAS(GC_debug_change_stubborn, GC_noop1);
ALIAS(GC_end_stubborn_change, GC_noop1);
ALIAS(GC_debug_end_stubborn_change, GC_noop1);
ALIAS(GC_start_incremental_collection, GC_noop1);
ALIAS(GC_deinit, GC_noop1);
