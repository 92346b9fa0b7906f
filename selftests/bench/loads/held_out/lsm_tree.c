// SPDX-License-Identifier: MIT
/*
 * The write path of an in-memory LSM tree with load->count keys and records of load->sizes. A skip
 * list is flushed to a sorted run at load->limit_bytes, and two runs of one level are compacted
 * into the next. A run is a list of segments, each trimmed to its records. A record is in the
 * format of block_write(), with its key as the value.
 */
#include "held_out.h"

constexpr size_t MAX_HEIGHT = 8;
constexpr size_t LEVEL_COUNT = 64;
constexpr size_t SEGMENT_BYTES = 4 * KIB;

struct node {
	uint64_t key;
	void *record;
	struct node *next[];
};

struct segment {
	struct segment *next;
	size_t bytes;
	char records[];
};

struct run_writer {
	struct segment **tail, *segment;
};

static uint64_t get_key(const void *record)
{
	return word_read(record, word_read(record, 0) - sizeof(uint64_t));
}

/* Takes ownership of @record, and frees any older record with its key. */
static void insert_record(struct node **head, void *record, uint64_t *seed)
{
	size_t height = 1 + __builtin_ctzll(random_next(seed) | 1 << 2 * (MAX_HEIGHT - 1)) / 2;
	struct node **links[MAX_HEIGHT], **next = head, *node;
	uint64_t key = get_key(record);

	for (size_t level = MAX_HEIGHT; level--;) {
		while (next[level] && next[level]->key < key)
			next = next[level]->next;
		links[level] = &next[level];
	}
	if (next[0] && next[0]->key == key) {
		xfree(next[0]->record);
		next[0]->record = record;
		return;
	}
	node = xmalloc(sizeof(*node) + height * sizeof(void *));
	*node = (struct node){ key, record };
	for (size_t level = 0; level < height; level++) {
		node->next[level] = *links[level];
		*links[level] = node;
	}
}

static void finish_segment(struct run_writer *writer)
{
	if (!writer->segment)
		return;
	*writer->tail = xrealloc(writer->segment, sizeof(struct segment) + writer->segment->bytes);
	*writer = (struct run_writer){ &(*writer->tail)->next, nullptr };
}

static void append_record(struct run_writer *writer, const void *record)
{
	size_t bytes = word_read(record, 0);

	if (writer->segment && writer->segment->bytes + bytes > SEGMENT_BYTES)
		finish_segment(writer);
	if (!writer->segment) {
		writer->segment = xmalloc(sizeof(struct segment) + SEGMENT_BYTES);
		*writer->segment = (struct segment){};
	}
	memcpy(writer->segment->records + writer->segment->bytes, record, bytes);
	writer->segment->bytes += bytes;
}

static struct segment *flush_memtable(struct node **head)
{
	struct segment *run = nullptr;
	struct run_writer writer = { &run, nullptr };

	for (struct node *node = head[0]; node; node = node->next[0])
		append_record(&writer, node->record);
	finish_segment(&writer);
	for (struct node *node = head[0], *next; node; node = next) {
		next = node->next[0];
		xfree(node->record);
		xfree(node);
	}
	memset(head, 0, MAX_HEIGHT * sizeof(void *));
	return run;
}

/* Frees each segment of the inputs once it is read. Of equal keys, that of @newer is kept. */
static struct segment *compact_runs(struct segment *newer, struct segment *older,
				    uint64_t *checksum)
{
	struct segment *inputs[2] = { newer, older }, *run = nullptr;
	struct run_writer writer = { &run, nullptr };
	uint64_t last_key = UINT64_MAX;
	size_t offsets[2] = {};

	while (inputs[0] || inputs[1]) {
		size_t side = !inputs[0] ||
			      (inputs[1] && get_key(inputs[1]->records + offsets[1]) <
						    get_key(inputs[0]->records + offsets[0]));
		struct segment *segment = inputs[side];
		const char *record = segment->records + offsets[side];

		if (get_key(record) != last_key)
			append_record(&writer, record);
		last_key = get_key(record);
		*checksum = *checksum * 31 + block_read(record);
		offsets[side] += word_read(record, 0);
		if (offsets[side] == segment->bytes) {
			inputs[side] = segment->next;
			offsets[side] = 0;
			xfree(segment);
		}
	}
	finish_segment(&writer);
	return run;
}

uint64_t load_lsm_tree(const struct load *load, uint64_t seed)
{
	struct segment *levels[LEVEL_COUNT] = {};
	struct node *memtable[MAX_HEIGHT] = {};
	size_t memtable_bytes = 0;
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		size_t bytes = random_size(&seed, load->sizes), level = 0;
		uint64_t key = random_skewed_index(&seed, load->count);
		struct segment *run;

		insert_record(memtable, create_filled_block(bytes, key), &seed);
		memtable_bytes += bytes;
		if (memtable_bytes < load->limit_bytes && step + 1 < load->steps)
			continue;
		for (run = flush_memtable(memtable); levels[level]; levels[level++] = nullptr)
			run = compact_runs(run, levels[level], &checksum);
		levels[level] = run;
		memtable_bytes = 0;
	}
	for (size_t level = 0; level < LEVEL_COUNT; level++)
		for (struct segment *segment = levels[level], *next; segment; segment = next) {
			next = segment->next;
			checksum += block_read(segment->records);
			xfree(segment);
		}
	return checksum;
}
