// SPDX-License-Identifier: MIT
/*
 * collected LOAD LIVE_MIB TOTAL_MIB: a program for a garbage collector. It keeps about
 * LIVE_MIB of data alive, and replaces it piece by piece until it has asked for TOTAL_MIB.
 *
 * It is linked against libgc, and runs on karena by preloading. The clock is read after
 * every few kilobytes of work, and the longest gap is the pause that the program saw.
 */
#define GC_THREADS
#include <err.h>
#include <gc/gc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../lib/rng.h"
#include "clock.h"

#define MIB (1 << 20)
#define THREADS 4
#define LAP_BYTES 16384
/* The live data is this many trees or lists. */
#define PIECES 16
#define TEMPORARY_DEPTH 6
#define TEMPORARY_CELLS 100
#define MEAN_STRING_BYTES 90

struct run {
	size_t live_bytes, total_bytes, asked_bytes, lap_bytes;
	uint64_t lap_ns, pause_ns, checksum;
	struct rng rng;
	void (*load)(struct run *run);
} __attribute__((aligned(64)));

struct tree {
	struct tree *left, *right;
	long value;
};

struct cell {
	struct cell *next;
	long value;
};

struct string {
	char *text;
	size_t length;
};

static void lap(struct run *run)
{
	uint64_t now_ns = clock_ns();

	if (now_ns - run->lap_ns > run->pause_ns)
		run->pause_ns = now_ns - run->lap_ns;
	run->lap_ns = now_ns;
	run->lap_bytes = run->asked_bytes + LAP_BYTES;
}

static inline void *count(struct run *run, void *block, size_t bytes)
{
	if (!block)
		errx(1, "out of memory");
	run->asked_bytes += bytes;
	if (run->asked_bytes >= run->lap_bytes)
		lap(run);
	return block;
}

#define NEW(run, bytes) count(run, GC_MALLOC(bytes), bytes)

static struct tree *make_tree(struct run *run, int depth)
{
	struct tree *tree = NEW(run, sizeof(*tree));

	tree->value = depth;
	if (depth > 1) {
		tree->left = make_tree(run, depth - 1);
		tree->right = make_tree(run, depth - 1);
	}
	return tree;
}

static long sum_tree(const struct tree *tree)
{
	return tree ? tree->value + sum_tree(tree->left) + sum_tree(tree->right) : 0;
}

static struct cell *make_list(struct run *run, size_t length)
{
	struct cell *head = NULL;

	while (length--) {
		struct cell *cell = NEW(run, sizeof(*cell));

		*cell = (struct cell){ head, (long)length };
		head = cell;
	}
	return head;
}

static long sum_list(const struct cell *cell)
{
	long sum = 0;

	for (; cell; cell = cell->next)
		sum += cell->value;
	return sum;
}

/* A quarter of what is made replaces a long-lived tree, and the rest dies young. */
static void trees(struct run *run)
{
	int depth = 63 - __builtin_clzl(run->live_bytes / PIECES / sizeof(struct tree));
	size_t pieces = run->live_bytes / (sizeof(struct tree) << depth);
	struct tree **kept = NEW(run, pieces * sizeof(void *));

	for (size_t i = 0; i < pieces; i++)
		kept[i] = make_tree(run, depth);
	while (run->asked_bytes < run->total_bytes) {
		for (long i = 0; i < 3L << depth >> TEMPORARY_DEPTH; i++)
			run->checksum += make_tree(run, TEMPORARY_DEPTH)->right->value;
		kept[rng_below(&run->rng, pieces)] = make_tree(run, depth);
	}
	lap(run);
	for (size_t i = 0; i < pieces; i++)
		run->checksum += sum_tree(kept[i]);
}

static void lists(struct run *run)
{
	size_t length = run->live_bytes / PIECES / sizeof(struct cell);
	struct cell **kept = NEW(run, PIECES * sizeof(void *));

	for (size_t i = 0; i < PIECES; i++)
		kept[i] = make_list(run, length);
	while (run->asked_bytes < run->total_bytes) {
		for (size_t i = 0; i < 3 * length / TEMPORARY_CELLS; i++)
			run->checksum += make_list(run, TEMPORARY_CELLS)->next->value;
		kept[rng_below(&run->rng, PIECES)] = make_list(run, length);
	}
	lap(run);
	for (size_t i = 0; i < PIECES; i++)
		run->checksum += sum_list(kept[i]);
}

static struct string *make_string(struct run *run, size_t length)
{
	struct string *string = NEW(run, sizeof(*string));

	string->text = count(run, GC_MALLOC_ATOMIC(length + 1), length + 1);
	string->text[length] = '\0';
	string->length = length;
	return string;
}

static struct string *random_word(struct run *run)
{
	uint64_t random = rng_next(&run->rng);
	struct string *word = make_string(run, 4 + random % 64);

	memset(word->text, 'a' + (int)(random >> 60), word->length);
	return word;
}

static struct string *join(struct run *run, const struct string *a, const struct string *b)
{
	struct string *both = make_string(run, a->length + b->length);

	memcpy(mempcpy(both->text, a->text, a->length), b->text, b->length);
	return both;
}

/* A table of strings, each joined from temporaries and stored at random: survivors scatter. */
static void strings(struct run *run)
{
	size_t slots = 1 + run->live_bytes / (MEAN_STRING_BYTES + sizeof(void *));
	struct string **table = NEW(run, slots * sizeof(void *));

	for (size_t i = 0; i < slots || run->asked_bytes < run->total_bytes; i++) {
		struct string *first = random_word(run);

		table[i < slots ? i : rng_below(&run->rng, slots)] =
			join(run, first, random_word(run));
	}
	lap(run);
	for (size_t i = 0; i < slots; i++)
		run->checksum += table[i]->length * table[i]->text[0];
}

static void *run_load(void *argument)
{
	struct run *run = argument;

	run->lap_ns = clock_ns();
	run->load(run);
	return NULL;
}

/* Each thread has a share of the data and the work: two make trees, one lists and one strings. */
static void threads(struct run *run)
{
	void (*const loads[THREADS])(struct run *) = { trees, lists, strings, trees };
	struct run runs[THREADS];
	pthread_t ids[THREADS];

	for (int i = 0; i < THREADS; i++) {
		runs[i] = (struct run){ .live_bytes = run->live_bytes / THREADS,
					.total_bytes = run->total_bytes / THREADS,
					.rng = { i },
					.load = loads[i] };
		if (pthread_create(&ids[i], NULL, run_load, &runs[i]))
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(ids[i], NULL);
		run->checksum += runs[i].checksum;
		if (runs[i].pause_ns > run->pause_ns)
			run->pause_ns = runs[i].pause_ns;
	}
}

int main(int argc, char **argv)
{
	const struct {
		const char *name;
		void (*function)(struct run *run);
	} loads[] = { { "trees", trees },
		      { "lists", lists },
		      { "strings", strings },
		      { "threads", threads } };
	struct run run = { .rng = { 1 } };

	for (size_t i = 0; argc == 4 && i < sizeof(loads) / sizeof(*loads); i++)
		if (!strcmp(argv[1], loads[i].name))
			run.load = loads[i].function;
	if (!run.load || !(run.live_bytes = strtoul(argv[2], NULL, 10) * MIB))
		errx(2, "usage: collected trees|lists|strings|threads LIVE_MIB TOTAL_MIB");
	run.total_bytes = strtoul(argv[3], NULL, 10) * MIB;
	GC_INIT();
	/* libgc marks in parallel only once it expects threads: let it use every core. */
	GC_allow_register_threads();
	run_load(&run);
	printf("%lu\n", run.checksum);
	fprintf(stderr, "@pause_ns %lu\n", run.pause_ns);
	return 0;
}
