// SPDX-License-Identifier: MIT
/* Adding and removing roots, and what GC_push_other_roots can call. */
#include "gc/libgc/init.h"
#include "gc/libgc/log.h"

/* libgc cannot fail here, and going on would free what the range holds. */
EXPORT void GC_add_roots(char *start, char *end)
{
	if (start < end && !get_collector()->extend_roots(start, end)) {
		karena_gc_pause();
		log_warning("GC_add_roots has no memory, so nothing more will be collected");
	}
}

EXPORT void GC_remove_roots(char *start, char *end)
{
	karena_gc_remove_roots_within(start, sub_sat((uintptr_t)end, (uintptr_t)start));
}

EXPORT void GC_clear_roots(void)
{
	karena_gc_remove_roots_within(NULL, SIZE_MAX);
}

EXPORT void GC_exclude_static_roots(char *start, char *end)
{
	if (start < end && karena_gc_exclude_roots(start, end - start))
		log_warning("GC_exclude_static_roots is at its limit: this range is still scanned");
}

EXPORT void GC_clear_exclusion_table(void)
{
	if (load_acquire(&alloc_mode.inline_limit))
		collector->clear_exclusions();
}

static void check_marking(const char *call_name)
{
	if (!get_collector()->is_marking_roots())
		die("%s was called outside GC_push_other_roots", call_name);
}

/* Every collection is a full one, so the third argument of GC_push_conditional is ignored. */
EXPORT void GC_push_all(void *start, void *end)
{
	check_marking(__func__);
	collector->mark_range(start, end);
}
ALIAS(GC_push_conditional, GC_push_all);

EXPORT void GC_push_all_eager(void *start, void *end)
{
	check_marking(__func__);
	collector->mark_range_eagerly(start, end);
}

EXPORT void GC_set_mark_bit(const void *block)
{
	get_collector()->set_mark(block);
}

EXPORT int GC_is_marked(const void *block)
{
	return get_collector()->is_marked(block);
}
