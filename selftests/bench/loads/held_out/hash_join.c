// SPDX-License-Identifier: MIT
/*
 * A columnar query engine. Each step joins a filtered scan of load->sizes rows with a scan of
 * PROBE_FACTOR times as many. Operators allocate a batch of aligned columns for each input batch.
 * The results of the last load->count queries stay alive for their cursors. Keys are processed row
 * by row; the other columns are written once in each cache line, as by vectorized code.
 */
#include "held_out.h"

static const size_t COLUMN_WIDTHS[] = { 8, 4, 1, 8, 16, 4, 2, 24, 8, 4, 16, 40 };

constexpr size_t MAX_COLUMN_COUNT = sizeof(COLUMN_WIDTHS) / sizeof(*COLUMN_WIDTHS);
constexpr size_t BATCH_ROW_COUNT = 1024;
constexpr size_t PROBE_FACTOR = 4;
constexpr size_t HEADER_BYTES = 16;

struct batch {
	struct batch *next;
	uint32_t *keys;
	size_t row_count, column_count;
	void *columns[];
};

/* Takes ownership of @keys. */
static struct batch *create_batch(struct batch *next, uint32_t *keys, size_t row_count,
				  size_t column_count)
{
	struct batch *batch = xmalloc(sizeof(*batch) + column_count * sizeof(void *));

	*batch = (struct batch){ next, keys, row_count, column_count };
	for (size_t i = 0; i < column_count; i++) {
		size_t bytes = HEADER_BYTES + row_count * COLUMN_WIDTHS[i % MAX_COLUMN_COUNT];

		batch->columns[i] = xmemalign(LINES, bytes);
		block_write(batch->columns[i], bytes, LINES, row_count ? keys[row_count - 1] : 0);
	}
	return batch;
}

static uint64_t delete_batches(struct batch *batch)
{
	uint64_t checksum = 0;

	for (struct batch *next; batch; batch = next) {
		next = batch->next;
		for (size_t i = 0; i < batch->column_count; i++)
			checksum += block_delete(batch->columns[i]);
		xfree(batch->keys);
		xfree(batch);
	}
	return checksum;
}

/* Returns up to BATCH_ROW_COUNT rows that passed a filter. Their keys are from 1 to @max_key. */
static struct batch *scan_batch(struct batch *next, size_t max_key, size_t column_count,
				uint64_t *seed)
{
	size_t row_count = random_size(seed, (struct sizes){ 32, BATCH_ROW_COUNT });
	uint32_t *keys = xmalloc(BATCH_ROW_COUNT * sizeof(*keys));

	for (size_t row = 0; row < row_count; row++)
		keys[row] = 1 + random_below(seed, max_key);
	return create_batch(next, keys, row_count, column_count);
}

/* Returns the slot that holds @key, or the empty one where it belongs. */
static uint32_t *find_slot(uint32_t *slots, size_t slot_count, uint32_t key)
{
	size_t index = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;

	while (slots[index &= slot_count - 1] && slots[index] != key)
		index++;
	return &slots[index];
}

static struct batch *run_query(size_t scanned_row_count, uint64_t *seed, uint64_t *checksum)
{
	size_t column_count = random_size(seed, (struct sizes){ 3, MAX_COLUMN_COUNT });
	size_t batch_count = 1 + scanned_row_count / BATCH_ROW_COUNT, slot_count = 1;
	size_t max_key = scanned_row_count * random_size(seed, (struct sizes){ 1, 4 });
	struct batch *build_side = nullptr, *result = nullptr;
	uint32_t *slots;

	for (size_t i = 0, row_count = 0; i < batch_count; i++) {
		build_side = scan_batch(build_side, max_key, column_count, seed);
		for (row_count += build_side->row_count; slot_count < 4 * row_count;)
			slot_count *= 2;
	}
	slots = xcalloc(slot_count, sizeof(*slots));
	for (const struct batch *batch = build_side; batch; batch = batch->next)
		for (size_t row = 0; row < batch->row_count; row++)
			*find_slot(slots, slot_count, batch->keys[row]) = batch->keys[row];
	for (size_t i = 0; i < PROBE_FACTOR * batch_count; i++) {
		struct batch *probe = scan_batch(nullptr, max_key, column_count, seed);
		uint32_t *keys = xmalloc(probe->row_count * sizeof(*keys));
		size_t match_count = 0;

		for (size_t row = 0; row < probe->row_count; row++) {
			keys[match_count] = *find_slot(slots, slot_count, probe->keys[row]);
			match_count += keys[match_count] != 0;
		}
		result = create_batch(result, keys, match_count, 2 * column_count);
		*checksum += delete_batches(probe);
	}
	xfree(slots);
	*checksum += delete_batches(build_side);
	return result;
}

uint64_t load_hash_join(const struct load *load, uint64_t seed)
{
	struct batch **cursors = xcalloc(load->count, sizeof(void *));
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct batch *result = run_query(random_size(&seed, load->sizes), &seed, &checksum);

		checksum += delete_batches(cursors[step % load->count]);
		cursors[step % load->count] = result;
	}
	for (size_t i = 0; i < load->count; i++)
		checksum += delete_batches(cursors[i]);
	xfree(cursors);
	return checksum;
}
