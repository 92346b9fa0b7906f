// SPDX-License-Identifier: MIT
/*
 * A cache of load->limit_bytes with least-recently-used eviction, over load->count keys of skewed
 * popularity. An entry is three blocks: its links, its key and its value. Most values have
 * load->sizes; one in LARGE_PERIOD has LARGE_SIZES. Each request allocates its key.
 */
#include <sys/queue.h>

#include "models.h"

constexpr struct sizes LARGE_SIZES = { 8 * KIB, 256 * KIB };
constexpr size_t LARGE_PERIOD = 100;
constexpr size_t UPDATE_PERIOD = 5;

struct entry {
	TAILQ_ENTRY(entry) link;
	size_t index;
	void *key, *value;
};

struct lru_cache {
	TAILQ_HEAD(, entry) entries; /* least recently used first */
	struct entry **table;
	size_t value_bytes;
	uint64_t checksum;
};

static void *create_key(size_t index)
{
	return create_filled_block(16 + index * 7 % 64, index);
}

static void evict_entry(struct lru_cache *cache, struct entry *entry)
{
	TAILQ_REMOVE(&cache->entries, entry, link);
	cache->table[entry->index] = nullptr;
	cache->value_bytes -= word_read(entry->value, 0);
	cache->checksum += block_delete(entry->value);
	cache->checksum += block_delete(entry->key);
	xfree(entry);
}

/* Takes ownership of @key. */
static void insert_entry(struct lru_cache *cache, const struct load *load, size_t index, void *key,
			 uint64_t *seed)
{
	size_t bytes =
		random_size(seed, random_below(seed, LARGE_PERIOD) ? load->sizes : LARGE_SIZES);
	struct entry *entry = xmalloc(sizeof(*entry));

	*entry = (struct entry){ .index = index, .key = key, .value = xmalloc(bytes) };
	block_write(entry->value, bytes, load->stride, *seed);
	TAILQ_INSERT_TAIL(&cache->entries, entry, link);
	cache->table[index] = entry;
	cache->value_bytes += bytes;
	while (cache->value_bytes > load->limit_bytes)
		evict_entry(cache, TAILQ_FIRST(&cache->entries));
}

uint64_t load_lru_cache(const struct load *load, uint64_t seed)
{
	struct lru_cache cache = { .table = xcalloc(load->count, sizeof(void *)) };

	TAILQ_INIT(&cache.entries);
	for (size_t step = 0; step < load->steps; step++) {
		size_t index = random_skewed_index(&seed, load->count);
		struct entry *entry = cache.table[index];
		void *key = create_key(index);

		if (entry && random_below(&seed, UPDATE_PERIOD)) {
			TAILQ_REMOVE(&cache.entries, entry, link);
			TAILQ_INSERT_TAIL(&cache.entries, entry, link);
			cache.checksum += block_delete(key) + block_read(entry->value);
			continue;
		}
		if (entry)
			evict_entry(&cache, entry);
		insert_entry(&cache, load, index, key, &seed);
	}
	while (!TAILQ_EMPTY(&cache.entries))
		evict_entry(&cache, TAILQ_FIRST(&cache.entries));
	xfree(cache.table);
	return cache.checksum;
}
