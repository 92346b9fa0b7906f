// SPDX-License-Identifier: MIT
/*
 * Rules are cached by return address and module key, so an unloaded module needs no invalidation.
 * _dl_find_object() takes no lock, and is called once for each module of a stack.
 */
#include "debug/profile/walk.h"

#include "arena/os.h"
#include "debug/backtrace/modules.h"
#include "debug/backtrace/unwind.h"

#define RULE_CACHE_SHIFT 13
#define RECENT_MODULES 4
/* The most frames of the library's between a struct call_site and the program. */
#define MAX_INTERNAL_FRAMES 8

static struct rule_cache_entry *rule_cache;

struct module_range {
	uintptr_t start, bytes;
	const void *eh_frame;
	u64 key;
};

struct module_cache {
	size_t count;
	struct module_range recent[RECENT_MODULES];
};

bool walk_init(void)
{
	if (!rule_cache)
		rule_cache = os_map(align_up(sizeof(*rule_cache) << RULE_CACHE_SHIFT, page_bytes),
				    page_bytes, 0, -1);
	return rule_cache;
}

u64 walk_get_module_key(const struct dl_find_object *module)
{
	return module_get_build_key(module);
}

/* For an address in no module, the range is empty and has no unwind table. */
static NOINLINE struct module_range find_module(struct module_cache *cache, uintptr_t pc)
{
	struct dl_find_object module;

	for (size_t i = 0; i < min_size(cache->count, RECENT_MODULES); i++)
		if (pc - cache->recent[i].start < cache->recent[i].bytes)
			return cache->recent[i];
	if (_dl_find_object((void *)pc, &module))
		return (struct module_range){ .key = UINT64_MAX };
	return cache->recent[cache->count++ % RECENT_MODULES] =
		       (struct module_range){ (uintptr_t)module.dlfo_map_start,
					      (uintptr_t)module.dlfo_map_end -
						      (uintptr_t)module.dlfo_map_start,
					      module.dlfo_eh_frame, walk_get_module_key(&module) };
}

FAST_PATH union cfi_rule get_rule(const void *eh_frame, uintptr_t return_address, u64 key)
{
	struct rule_cache_entry *entry =
		&rule_cache[key * HASH_MULTIPLIER >> (64 - RULE_CACHE_SHIFT)];
	union cfi_rule rule;

	if (rule_cache_load(entry, key, &rule))
		return rule;
	/* A call may be the last instruction of its function. */
	rule = cfi_find_rule(eh_frame, return_address - 1);
	rule_cache_store(entry, key, rule);
	return rule;
}

static u64 hash_frame(u64 hash, u64 key)
{
	return ((hash << 23 | hash >> 41) ^ key) * HASH_MULTIPLIER;
}

void walk_stack(const struct call_site *call, struct sampled_stack *stack)
{
	struct frame frame = call->frame;
	uintptr_t limit = unwind_get_stack_limit(frame.sp);
	struct module_range module = {};
	struct module_cache modules;
	size_t depth = 0, skipped_count = 0;
	u64 hash = 0;

	modules.count = 0;
	for (bool has_caller = true; has_caller && depth < STORE_MAX_DEPTH;) {
		u64 key;

		if (unlikely(frame.pc - 1 - module.start >= module.bytes))
			module = find_module(&modules, frame.pc - 1);
		key = frame.pc ^ module.key;
		if (likely(depth) || frame.pc == call->caller) {
			stack->frames[depth++] = frame.pc;
			hash = hash_frame(hash, key);
			if (depth <= SHORT_STACK_DEPTH)
				stack->short_hash = hash;
		} else if (++skipped_count > MAX_INTERNAL_FRAMES) {
			break;
		}
		has_caller = unwind_step(&frame, &limit, get_rule(module.eh_frame, frame.pc, key));
	}
	if (unlikely(!depth)) {
		stack->frames[depth++] = call->caller;
		stack->short_hash = hash = hash_frame(0, call->caller);
	}
	stack->depth = depth;
	stack->hash = hash;
}
