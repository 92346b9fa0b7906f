// SPDX-License-Identifier: MIT
/* The table of loads, and the program that runs one and prints its checksum. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "held_out/held_out.h"
#include "models/models.h"

#define SEED 0x6b6172656e61
#define MAX_PERCENT 100000

enum {
	HELD_OUT = 1 << 0, /* not for tuning: it shows whether a gain carries over */
	FLOOR = 1 << 1, /* within what tools/floor.c can serve sensibly */
	CHURN = 1 << 2, /* counts towards the percentile of one call */
	UNSCALED = 1 << 3, /* the driver runs all its steps: fewer would change its pattern */
};

/* clang-format off */
static const struct load loads[] = {
	/* name, function, sizes, count, steps, flags */
	{ "batch-16", load_batch, { 16, 128 }, 16, 1500000, FLOOR, .stride = LINES },
	{ "batch-1k", load_batch, { 16, 512 }, 1000, 15000, FLOOR, .stride = LINES },
	{ "batch-200k", load_batch, { 16, 256 }, 200000, 70, FLOOR, .stride = LINES },
	{ "small-1k", load_churn, { 16, 128 }, 1000, 15000000, FLOOR | CHURN, .stride = LINES },
	{ "small-64k", load_churn, { 16, 512 }, 64000, 6000000, FLOOR | CHURN, .stride = LINES },
	{ "small-2m", load_churn, { 16, 512 }, 2000000, 1000000, FLOOR | CHURN, .stride = LINES },
	{ "mixed-20k", load_churn, { 16, 32 * KIB }, 20000, 3000000, FLOOR | CHURN,
	  .stride = PAGES },
	{ "refill-200k", load_refill, { 32, 128 }, 200000, 20, 0, .stride = LINES },
	{ "refill-2m", load_refill, { 96, 96 }, 2000000, 1, 0, .stride = LINES },
	{ "tree-1k", load_tree, { 32, 32 }, 1000, 20000, FLOOR, .stride = LINES },
	{ "tree-60k", load_tree, { 32, 256 }, 60000, 150, FLOOR, .stride = LINES },
	{ "tree-3m", load_tree, { 32, 128 }, 3000000, 2, FLOOR, .stride = LINES },
	{ "list-5k", load_list, { 32, 64 }, 5000, 2000, FLOOR, .stride = LINES },
	{ "list-1m", load_list, { 48, 48 }, 1000000, 5, FLOOR, .stride = LINES },
	{ "table-100k", load_table, { 16, 256 }, 100000, 4000000, FLOOR,
	  .stride = LINES },

	{ "medium-8k", load_churn, { KIB, 8 * KIB }, 256, 3000000, FLOOR | CHURN, .stride = LINES },
	{ "medium-64k", load_churn, { KIB, 64 * KIB }, 4000, 2500000, FLOOR | CHURN,
	  .stride = PAGES },
	{ "medium-batch", load_batch, { 2 * KIB, 32 * KIB }, 500, 2000, FLOOR, .stride = PAGES },
	{ "large-1m", load_churn, { 128 * KIB, MIB }, 64, 100000, FLOOR | CHURN, .stride = PAGES },
	{ "large-16m", load_churn, { MIB, 16 * MIB }, 16, 1200, 0, .stride = PAGES },
	{ "large-batch", load_batch, { 128 * KIB, 4 * MIB }, 12, 400, FLOOR,
	  .stride = LINES },

	{ "grow-1k", load_grow, { 16, 64 }, 2000, 6000000, 0, .limit_bytes = KIB },
	{ "grow-32k", load_grow, { 32, 512 }, 500, 4000000, 0, .limit_bytes = 32 * KIB },
	{ "grow-1m", load_grow, { 64, KIB }, 16, 1500000, 0, .limit_bytes = MIB },
	{ "grow-128m", load_grow, { 16 * KIB, 64 * KIB }, 1, 5500, UNSCALED,
	  .limit_bytes = 128 * MIB },
	{ "calloc-small", load_calloc, { 32, 2 * KIB }, 4000, 5000000, FLOOR, .stride = LINES },
	{ "calloc-full", load_calloc, { 64 * KIB, 4 * MIB }, 16, 2000, FLOOR, .stride = LINES },
	{ "calloc-sparse-2m", load_calloc, { 256 * KIB, 2 * MIB }, 32, 8000, 0,
	  .stride = 16 * PAGES },
	{ "calloc-sparse-64m", load_calloc, { 8 * MIB, 64 * MIB }, 4, 400, 0,
	  .stride = 64 * PAGES },
	{ "aligned-64", load_aligned, { 32, KIB }, 4000, 6000000, FLOOR, .stride = LINES,
	  .align = 64 },
	{ "aligned-4k", load_aligned, { 2 * KIB, 128 * KIB }, 500, 2500000, FLOOR, .stride = PAGES,
	  .align = 4 * KIB },

	{ "cxx-objects", load_cxx_objects, .count = 10000, .steps = 800, .flags = FLOOR },
	{ "cxx-map", load_cxx_map, .count = 500, .steps = 1000, .flags = FLOOR },
	{ "cxx-messages", load_cxx_messages, { 32, 2 * KIB }, 10000, 700000, .flags = 0 },

	{ "phases-1k", load_phases, { 16, KIB }, 1500000, 12, UNSCALED, .stride = LINES },
	{ "phases-64k", load_phases, { 256, 64 * KIB }, 100000, 16, UNSCALED, .stride = LINES },
	{ "queue-64", load_queue, { 64, 64 }, 64, 150000, 0, .stride = LINES },
	{ "queue-1k", load_queue, { 16, KIB }, 256, 40000, CHURN, .stride = LINES },
	{ "queue-8k", load_queue, { 256, 8 * KIB }, 32, 20000, 0, .stride = PAGES },
	{ "queue-32k-x4", load_queue, { KIB, 32 * KIB }, 8, 6000, 0, .copies = 4,
	  .stride = PAGES },
	{ "short-threads-100", load_short_threads, { 16, KIB }, 10000, 1000, 0, .stride = LINES,
	  .requests = 100 },
	{ "short-threads-5k", load_short_threads, { 16, 512 }, 50000, 100, 0, .stride = LINES,
	  .requests = 5000 },
	{ "threads-2", load_churn, { 16, KIB }, 4000, 8000000, FLOOR, .copies = 2,
	  .stride = LINES },
	{ "threads-64", load_churn, { 16, KIB }, 2000, 250000, FLOOR, .copies = 64,
	  .stride = LINES },
	{ "threads-256", load_batch, { 16, 8 * KIB }, 200, 300, 0, .copies = 256,
	  .stride = PAGES },
	{ "fork-32m", load_fork, { 16, KIB }, 128000, 40, 0, .stride = LINES, .requests = 500 },
	{ "fork-256m", load_fork, { 64, 4 * KIB }, 256000, 8, 0, .stride = LINES,
	  .requests = 2000 },

	{ "batch-4k", load_batch, { 64, 4 * KIB }, 100, 80000, FLOOR, .stride = PAGES },
	{ "small-300k", load_churn, { 16, 256 }, 300000, 3000000, FLOOR,
	  .stride = LINES },
	{ "medium-256k", load_churn, { 16 * KIB, 256 * KIB }, 200, 700000, FLOOR,
	  .stride = PAGES },
	{ "tree-200k", load_tree, { 48, 512 }, 200000, 30, FLOOR, .stride = LINES },
	{ "table-5k", load_table, { 16, KIB }, 5000, 8000000, FLOOR, .stride = LINES },
	{ "grow-256k", load_grow, { 256, 4 * KIB }, 64, 1000000, 0,
	  .limit_bytes = 256 * KIB },
	{ "calloc-32k", load_calloc, { 2 * KIB, 32 * KIB }, 300, 600000, FLOOR,
	  .stride = LINES },
	{ "queue-48k", load_queue, { 2 * KIB, 48 * KIB }, 4, 10000, 0, .stride = PAGES },
	{ "threads-8", load_churn, { 128, 16 * KIB }, 1000, 1500000, FLOOR, .copies = 8,
	  .stride = PAGES },

	{ "interpreter", load_interpreter, .count = 20000, .steps = 80000 },
	{ "json-dom", load_json_dom, { 1, 256 }, 64, 1100, .flags = UNSCALED },
	{ "string-builder", load_string_builder, { 4, 512 }, 100, 1500, .flags = 0 },
	{ "btree", load_btree, { 24, 384 }, 100000, 600000, 0, .stride = LINES },
	{ "lru-cache", load_lru_cache, { 32, 4 * KIB }, 200000, 600000, 0, .stride = LINES,
	  .limit_bytes = 32 * MIB },
	{ "image-pipeline", load_image_pipeline, { 400, 3200 }, 64, 50, .flags = UNSCALED },
	{ "task-pool", load_task_pool, { 24, 192 }, 50000, 700, 0, .stride = LINES },
	{ "graph", load_graph, { 1, 8 }, 30000, 28, .flags = 0 },
	{ "matrix-blocks", load_matrix_blocks, .count = 48, .steps = 40 },
	{ "server", load_server, { 128, 64 * KIB }, 2000, 130000, .flags = 0 },

	{ "compiler", load_compiler, { 4, 1024 }, 400, 2600, .flags = HELD_OUT },
	{ "lsm-tree", load_lsm_tree, { 32, 512 }, 150000, 500000, HELD_OUT, .limit_bytes = MIB },
	{ "reassembler", load_reassembler, { 256, 128 * KIB }, 1000, 15000, .flags = HELD_OUT },
	{ "regex-dfa", load_regex_dfa, { 4, 64 }, 256, 14000, .flags = HELD_OUT },
	{ "hash-join", load_hash_join, { 512, 128 * KIB }, 8, 180, .flags = HELD_OUT },
	{ "text-editor", load_text_editor, { 64, 16384 }, 12, 130000, .flags = HELD_OUT },
	{ "actors", load_actors, { 16, 512 }, 10000, 120, .flags = HELD_OUT },
	{ "game-entities", load_game_entities, { 16 * KIB, 2 * MIB }, 200, 2600, HELD_OUT,
	  .stride = LINES },
	{ "build-tool", load_build_tool, { 128, 8192 }, .steps = 50, .flags = HELD_OUT },
	{ "big-integer", load_big_integer, { 4, 128 }, 256, 5500, .flags = HELD_OUT },
};
/* clang-format on */

#define LOADS (sizeof(loads) / sizeof(loads[0]))

static void list_loads(void)
{
	for (const struct load *load = loads; load < loads + LOADS; load++)
		printf("%s%s%s%s%s\n", load->name, load->flags & HELD_OUT ? " held-out" : "",
		       load->flags & FLOOR ? " floor" : "", load->flags & CHURN ? " churn" : "",
		       load->flags & UNSCALED ? " unscaled" : "");
}

static struct load find_load(const char *name)
{
	for (const struct load *load = loads; load < loads + LOADS; load++)
		if (!strcmp(load->name, name))
			return *load;
	errx(2, "no load is called %s: try --list", name);
}

static size_t parse_percent(const char *text)
{
	char *end;
	size_t percent = strtoul(text, &end, 10);

	if (*end || !percent || percent > MAX_PERCENT)
		errx(2, "%s is not a percentage from 1 to %d", text, MAX_PERCENT);
	return percent;
}

static uint64_t run_copy(void *context, size_t index)
{
	const struct load *load = context;
	uint64_t seed = SEED + index;

	return load->run(load, random_next(&seed));
}

static long faults_of(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

int main(int argc, char **argv)
{
	struct load load;

	if (argc < 2 || argc > 3)
		errx(2, "usage: loads --list | NAME [PERCENT-OF-STEPS]");
	if (!strcmp(argv[1], "--list")) {
		list_loads();
		return 0;
	}
	load = find_load(argv[1]);
	if (argc == 3)
		load.steps = (load.steps * parse_percent(argv[2]) + 99) / 100;

	printf("%016" PRIx64 "\n",
	       load.copies ? threads_run(load.copies, run_copy, &load) : run_copy(&load, 0));
	fprintf(stderr, "@faults %ld\n", faults_of(RUSAGE_SELF) + faults_of(RUSAGE_CHILDREN));
	if (TIME_CALLS)
		latency_report();
	return 0;
}
