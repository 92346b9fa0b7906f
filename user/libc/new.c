// SPDX-License-Identifier: MIT
/*
 * The C++ operators, under their mangled names, with no link to a C++ runtime.
 *
 * The standard defines every form in terms of four: new and delete, plain and
 * aligned. A program may replace only those, so the other forms reach them through
 * the dynamic linker.
 *
 * The static library leaves this file out. There the runtime's own operators call
 * malloc, and are linked with the code that throws.
 */
#include "base/options.h"
#include "debug/entry.h"
#include "libc/cxx_runtime.h"

EXPORT void *new_plain(size_t bytes) __asm__("_Znwm");
EXPORT void *new_aligned(size_t bytes, size_t align) __asm__("_ZnwmSt11align_val_t");
EXPORT void delete_plain(void *block) __asm__("_ZdlPv");
EXPORT void delete_aligned(void *block, size_t align) __asm__("_ZdlPvSt11align_val_t");
EXPORT void *new_array(size_t bytes) __asm__("_Znam");
EXPORT void *new_array_aligned(size_t bytes, size_t align) __asm__("_ZnamSt11align_val_t");
EXPORT void delete_array(void *block) __asm__("_ZdaPv");
EXPORT void delete_array_aligned(void *block, size_t align) __asm__("_ZdaPvSt11align_val_t");

/* Runs the handler for as long as there is one and no memory. */
static void *alloc_or_handle(size_t bytes, size_t align, enum alloc_flags family, uintptr_t caller)
{
	new_handler handler;
	void *block;

	while (!(block = debug_alloc(bytes, align, family, caller)) &&
	       (handler = cxx_get_new_handler(caller)))
		handler();
	return block;
}

static NOINLINE void *new_slow(size_t bytes, size_t align, u32 family, uintptr_t caller)
{
	void *block = is_power_of_two(align) ? alloc_or_handle(bytes, align, family, caller) : NULL;

	if (unlikely(!block))
		cxx_throw_bad_alloc(bytes, caller);
	return block;
}

FAST_PATH void *new_block(size_t bytes, enum alloc_flags family)
{
	return entry_alloc_or(bytes, family, new_slow);
}

FAST_PATH void *new_aligned_block(size_t bytes, size_t align, enum alloc_flags family)
{
	void *block = is_power_of_two(align) ? entry_alloc_aligned(bytes, align, family) : NULL;

	return block ? block : new_slow(bytes, align, family, CALLER);
}

void *new_plain(size_t bytes)
{
	return new_block(bytes, FAMILY_NEW);
}

void *new_aligned(size_t bytes, size_t align)
{
	return new_aligned_block(bytes, align, FAMILY_NEW);
}

void delete_plain(void *block)
{
	entry_free(block, SIZE_UNSTATED, FAMILY_NEW);
}

void delete_aligned(void *block, size_t align)
{
	(void)align;
	entry_free(block, SIZE_UNSTATED, FAMILY_NEW);
}

/*
 * Whether the dynamic linker has bound a form to this library. If so, the forms that
 * rest on it do the work themselves, which saves a jump and tells a mode their family.
 */
#define OWN(name, symbol) static __typeof__(name) own_##name __attribute__((alias(symbol)))
#ifdef __clang__ /* which takes two names for two addresses, unless one is hidden from it */
#define is_ours(name) likely((size_t)(name) == optimizer_hide_var((size_t)own_##name))
#else
#define is_ours(name) likely((name) == own_##name)
#endif

OWN(new_plain, "_Znwm");
OWN(new_array, "_Znam");
OWN(new_aligned, "_ZnwmSt11align_val_t");
OWN(new_array_aligned, "_ZnamSt11align_val_t");
OWN(delete_plain, "_ZdlPv");
OWN(delete_array, "_ZdaPv");
OWN(delete_aligned, "_ZdlPvSt11align_val_t");
OWN(delete_array_aligned, "_ZdaPvSt11align_val_t");

void *new_array(size_t bytes)
{
	return is_ours(new_plain) ? new_block(bytes, FAMILY_NEW_ARRAY) : new_plain(bytes);
}

void *new_array_aligned(size_t bytes, size_t align)
{
	if (is_ours(new_aligned))
		return new_aligned_block(bytes, align, FAMILY_NEW_ARRAY);
	return new_aligned(bytes, align);
}

void delete_array(void *block)
{
	if (is_ours(delete_plain))
		return entry_free(block, SIZE_UNSTATED, FAMILY_NEW_ARRAY);
	delete_plain(block);
}

void delete_array_aligned(void *block, size_t align)
{
	if (is_ours(delete_aligned))
		return entry_free(block, SIZE_UNSTATED, FAMILY_NEW_ARRAY);
	delete_aligned(block, align);
}

EXPORT void delete_sized(void *block, size_t bytes) __asm__("_ZdlPvm");
void delete_sized(void *block, size_t bytes)
{
	if (is_ours(delete_plain))
		return entry_free(block, bytes, FAMILY_NEW);
	delete_plain(block);
}

/* The other forms of delete that add a size or std::nothrow, which are of no use here. */
#define DELETE(name, symbol, base)                                       \
	EXPORT void name(void *block, uintptr_t unused) __asm__(symbol); \
	void name(void *block, uintptr_t unused)                         \
	{                                                                \
		(void)unused;                                            \
		base(block);                                             \
	}

#define DELETE_ALIGNED(name, symbol, base, align)                                   \
	EXPORT void name(void *block, size_t second, size_t third) __asm__(symbol); \
	void name(void *block, size_t second, size_t third)                         \
	{                                                                           \
		(void)second;                                                       \
		(void)third;                                                        \
		base(block, align);                                                 \
	}

DELETE(delete_nothrow, "_ZdlPvRKSt9nothrow_t", delete_plain)
DELETE(delete_array_sized, "_ZdaPvm", delete_array)
DELETE(delete_array_nothrow, "_ZdaPvRKSt9nothrow_t", delete_array)
DELETE_ALIGNED(delete_sized_aligned, "_ZdlPvmSt11align_val_t", delete_aligned, third)
DELETE_ALIGNED(delete_aligned_nothrow, "_ZdlPvSt11align_val_tRKSt9nothrow_t", delete_aligned,
	       second)
DELETE_ALIGNED(delete_array_sized_aligned, "_ZdaPvmSt11align_val_t", delete_array_aligned, third)
DELETE_ALIGNED(delete_array_aligned_nothrow, "_ZdaPvSt11align_val_tRKSt9nothrow_t",
	       delete_array_aligned, second)

static bool new_is_ours(void)
{
	return is_ours(new_plain) && is_ours(new_array) && is_ours(new_aligned) &&
	       is_ours(new_array_aligned);
}

/* A program with operators of its own may well pair malloc with one of these. */
__attribute__((constructor(103))) static void notice_replacements(void)
{
	if (debug_modes && !(new_is_ours() && is_ours(delete_plain) && is_ours(delete_array) &&
			     is_ours(delete_aligned) && is_ours(delete_array_aligned)))
		options.mismatch = false;
}

/*
 * The runtime's nothrow form @symbol, or NULL. With a replaced new, every nothrow call needs
 * it, so it is kept in @cache. Otherwise only a failed call does, and gets that of @caller.
 */
static void *find_nothrow_form(const char *symbol, uintptr_t caller, void **cache)
{
	if (new_is_ours())
		return cxx_find_function(symbol, caller);
	if (!load_acquire(cache))
		store_release(cache, cxx_pin_function(cxx_find_function(symbol, caller)));
	return load_acquire(cache);
}

/*
 * A nothrow form must catch what a handler or a replaced new throws, and C cannot.
 * In those cases the runtime's own form does the work: it calls new in a try block.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define NEW_NOTHROW(name, symbol, family, align, parameters, arguments, throwing)                  \
	EXPORT void *name parameters __asm__(symbol);                                              \
	void *name parameters                                                                      \
	{                                                                                          \
		static void *cached_form;                                                          \
		typeof(&(name)) runtime_form;                                                      \
		void *block = NULL;                                                                \
                                                                                                   \
		if (new_is_ours() && is_power_of_two(align))                                       \
			block = entry_alloc_aligned(bytes, align, family);                         \
		if (likely(block))                                                                 \
			return block;                                                              \
		runtime_form = find_nothrow_form(symbol, CALLER, &cached_form);                    \
		if (runtime_form)                                                                  \
			return runtime_form arguments;                                             \
		return new_is_ours() ? alloc_or_handle(bytes, align, family, CALLER) : (throwing); \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

NEW_NOTHROW(new_nothrow, "_ZnwmRKSt9nothrow_t", FAMILY_NEW, MIN_ALIGN,
	    (size_t bytes, const void *tag), (bytes, tag), new_plain(bytes))
NEW_NOTHROW(new_array_nothrow, "_ZnamRKSt9nothrow_t", FAMILY_NEW_ARRAY, MIN_ALIGN,
	    (size_t bytes, const void *tag), (bytes, tag), new_array(bytes))
NEW_NOTHROW(new_aligned_nothrow, "_ZnwmSt11align_val_tRKSt9nothrow_t", FAMILY_NEW, align,
	    (size_t bytes, size_t align, const void *tag), (bytes, align, tag),
	    new_aligned(bytes, align))
NEW_NOTHROW(new_array_aligned_nothrow, "_ZnamSt11align_val_tRKSt9nothrow_t", FAMILY_NEW_ARRAY,
	    align, (size_t bytes, size_t align, const void *tag), (bytes, align, tag),
	    new_array_aligned(bytes, align))
