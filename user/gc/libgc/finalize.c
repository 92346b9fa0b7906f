// SPDX-License-Identifier: MIT
/* Finalizers, and disappearing links. */
#include <errno.h>

#include "gc/libgc/hooks.h"
#include "gc/libgc/init.h"
#include "gc/libgc/log.h"

typedef void finalizer_fn(void *block, void *data);

/* What is not a block has no finalizer, and gets none. */
static void register_finalizer(void *block, struct karena_gc_finalizer finalizer,
			       finalizer_fn **old_function, void **old_data)
{
	int error = get_collector()->swap_finalizer(block, &finalizer);

	if (error == ENOMEM)
		return log_warning("there is no memory to register a finalizer");
	if (old_function)
		*old_function = error ? NULL : finalizer.function;
	if (old_data)
		*old_data = error ? NULL : finalizer.data;
}

#define DEFINE_REGISTRATION(name, order)                                                         \
	EXPORT void GC_##name(void *block, finalizer_fn *function, void *data,                   \
			      finalizer_fn **old_function, void **old_data)                      \
	{                                                                                        \
		register_finalizer(block, (struct karena_gc_finalizer){ function, data, order }, \
				   old_function, old_data);                                      \
	}                                                                                        \
	ALIAS(GC_debug_##name, GC_##name)

DEFINE_REGISTRATION(register_finalizer, KARENA_GC_ORDERED);
DEFINE_REGISTRATION(register_finalizer_ignore_self, KARENA_GC_ORDERED_IGNORING_SELF);
DEFINE_REGISTRATION(register_finalizer_no_order, KARENA_GC_UNORDERED);
DEFINE_REGISTRATION(register_finalizer_unreachable, KARENA_GC_ORDERED_AFTER_UNORDERED);

EXPORT int GC_invoke_finalizers(void)
{
	return (int)min_size(karena_gc_run_finalizers(), INT32_MAX);
}

EXPORT int GC_should_invoke_finalizers(void)
{
	get_collector();
	return !!hooks_get_stats().due_finalizers;
}

/* Until the finalizers register no new ones. */
EXPORT void GC_finalize_all(void)
{
	do
		get_collector()->queue_all_finalizers();
	while (karena_gc_run_finalizers());
}

static int convert_error(int error)
{
	switch (error) {
	case EEXIST:
		return GC_DUPLICATE;
	case ENOENT:
		return GC_NOT_FOUND;
	case ENOMEM:
		return GC_NO_MEMORY;
	default:
		return GC_SUCCESS;
	}
}

static void check_link(void **link)
{
	if (!link || (uintptr_t)link % sizeof(*link))
		die("the disappearing link %p is null or misaligned", (void *)link);
}

static int register_link(enum link_strength strength, void **link, const void *block)
{
	int error;

	check_link(link);
	error = get_collector()->add_link(strength, link, block);
	/* A link to anything but a collected block never has to be cleared. */
	if (error == EINVAL)
		error = collector->remove_link(strength, link) ? 0 : EEXIST;
	return convert_error(error);
}

static int move_link(enum link_strength strength, void **link, void **new_link)
{
	check_link(new_link);
	return convert_error(get_collector()->move_link(strength, link, new_link));
}

EXPORT int GC_general_register_disappearing_link(void **link, const void *block)
{
	return register_link(LINK_SHORT, link, block);
}

EXPORT int GC_register_disappearing_link(void **link)
{
	return register_link(LINK_SHORT, link, link);
}

EXPORT int GC_register_long_link(void **link, const void *block)
{
	return register_link(LINK_LONG, link, block);
}

EXPORT int GC_move_disappearing_link(void **link, void **new_link)
{
	return move_link(LINK_SHORT, link, new_link);
}

EXPORT int GC_move_long_link(void **link, void **new_link)
{
	return move_link(LINK_LONG, link, new_link);
}

EXPORT int GC_unregister_disappearing_link(void **link)
{
	return !get_collector()->remove_link(LINK_SHORT, link);
}

EXPORT int GC_unregister_long_link(void **link)
{
	return !get_collector()->remove_link(LINK_LONG, link);
}
