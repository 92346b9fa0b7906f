// SPDX-License-Identifier: MIT
/* Each map is from a 64-bit hash, whose collisions are ignored, to 1 + the index of an item. */
#include "debug/profile/sites.h"

#include <sys/auxv.h>

#include "arena/os.h"
#include "base/options.h"
#include "debug/backtrace/modules.h"
#include "debug/runtime/internal_alloc.h"

/*
 * A recursive program can have a new stack at every sample. Once the sites and their frames take
 * this much, a new stack is cut to SHORT_STACK_DEPTH frames, of which a program has few variants.
 */
#define MAX_DEEP_SITE_BYTES (128 * MIB)

static struct map sites_by_key, locations_by_key, modules_by_key;

static u32 find_item(const struct map *map, u64 key)
{
	return map_get(map, key) - 1;
}

static u32 add_item(struct map *map, u64 key, enum store_table_id id, const void *item)
{
	u32 index = internal_map_reserve(map) ? table_append(id, item, 1) : NO_ITEM;

	if (index != NO_ITEM)
		map_put(map, key, (u64)index + 1);
	return index;
}

/* Only a process that was started with the option "profile" expects system calls on files. */
static const char *get_module_path(const struct dl_find_object *found)
{
	const struct module_record *record =
		options.profile ? modules_find((uintptr_t)found->dlfo_map_start) : NULL;
	const char *name = found->dlfo_link_map->l_name;

	if (record)
		return record->path;
	if (!*name && getauxval(AT_EXECFN))
		return (const char *)getauxval(AT_EXECFN);
	return name;
}

static u32 add_module(const struct dl_find_object *found, u64 key)
{
	struct build_id build_id = module_find_build_id(found);
	const char *path = get_module_path(found);
	struct store_module module = { .start = (uintptr_t)found->dlfo_map_start,
				       .limit = (uintptr_t)found->dlfo_map_end,
				       .bias = found->dlfo_link_map->l_addr,
				       .path = table_append(TABLE_PATHS, path, strlen(path) + 1),
				       .build_id_bytes = build_id.bytes };

	static_assert(MAX_BUILD_ID_BYTES <= STORE_BUILD_ID_BYTES);
	memcpy(module.build_id, build_id.start, build_id.bytes);
	for (const Elf64_Phdr *segment = NULL;
	     (segment = module_find_segment(found, PT_LOAD, segment));)
		module.limit = module.bias + segment->p_vaddr + segment->p_memsz;
	return module.path == NO_ITEM ? NO_ITEM :
					add_item(&modules_by_key, key, TABLE_MODULES, &module);
}

/* Returns 1 + the index of the module that contains @pc, or 0. Stores its range in @found. */
static u32 intern_module(uintptr_t pc, struct dl_find_object *found)
{
	u32 index;
	u64 key;

	if (_dl_find_object((void *)pc, found)) {
		found->dlfo_map_start = found->dlfo_map_end = NULL;
		return 0;
	}
	key = walk_get_module_key(found);
	index = find_item(&modules_by_key, key);
	return (index == NO_ITEM ? add_module(found, key) : index) + 1;
}

static u32 intern_location(uintptr_t return_address, u32 module)
{
	u64 key = return_address ^ (u64)module << ADDRESS_BITS;
	u32 index = find_item(&locations_by_key, key);

	return index != NO_ITEM ? index :
				  add_item(&locations_by_key, key, TABLE_LOCATIONS,
					   &(struct store_location){ return_address, module });
}

static u32 add_site(const uintptr_t *frames, size_t depth, unsigned int bucket, u64 key)
{
	struct store_site site = { .depth = depth, .bucket = bucket };
	struct dl_find_object found = {};
	u32 locations[STORE_MAX_DEPTH], module = 0;

	/* pprof takes the first mapping for the program. Its headers are in its first segment. */
	if (!modules_by_key.count)
		module = intern_module(getauxval(AT_PHDR), &found);
	for (size_t i = 0; i < depth; i++) {
		const void *pc = (const void *)(frames[i] - 1);

		if (pc < found.dlfo_map_start || pc >= found.dlfo_map_end)
			module = intern_module((uintptr_t)pc, &found);
		locations[i] = intern_location(frames[i], module);
		if (locations[i] == NO_ITEM)
			return NO_ITEM;
	}
	site.first_frame = table_append(TABLE_FRAMES, locations, depth);
	return site.first_frame == NO_ITEM ? NO_ITEM :
					     add_item(&sites_by_key, key, TABLE_SITES, &site);
}

u32 sites_intern(const struct sampled_stack *stack, unsigned int bucket)
{
	u32 index = find_item(&sites_by_key, stack->hash + bucket);

	if (likely(index != NO_ITEM))
		return index;
	if (profile_store.tables[TABLE_SITES].count * sizeof(struct store_site) +
		    profile_store.tables[TABLE_FRAMES].count * sizeof(u32) <
	    MAX_DEEP_SITE_BYTES)
		return add_site(stack->frames, stack->depth, bucket, stack->hash + bucket);
	index = find_item(&sites_by_key, stack->short_hash + bucket);
	return index != NO_ITEM ? index :
				  add_site(stack->frames, min_size(stack->depth, SHORT_STACK_DEPTH),
					   bucket, stack->short_hash + bucket);
}

void sites_clear(void)
{
	internal_free(sites_by_key.entries);
	internal_free(locations_by_key.entries);
	internal_free(modules_by_key.entries);
	sites_by_key = locations_by_key = modules_by_key = (struct map){};
}
