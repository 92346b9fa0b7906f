// SPDX-License-Identifier: MIT
/* Random graphs against a model, and shapes that would overflow a marker's stack. */
#include <sys/resource.h>

#include "gc/probes.h"
#include "lib/harness.h"

#define THREADS 4
#define STEPS 60000
#define CHECKS 6
#define ROOTS 2048
#define EDGES 4
#define MAX_NODES (THREADS * STEPS + 1)

/* The edges are at the end of the block, whatever its size. Node 0 is none. */
struct model {
	void *block; /* a weak link */
	size_t bytes;
	int edges[EDGES];
	int visit;
	bool is_leaf;
};

/* Guards the graph and the model, but not allocation: collections come at any time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *roots[ROOTS];
static int root_ids[ROOTS], held_ids[THREADS], nodes, visits, *queue;
static struct model *model;
static uint64_t seed;

static char **edges_of(int id)
{
	return (char **)((char *)model[id].block + model[id].bytes) - EDGES;
}

/* To the start, the middle or just past the end. */
static char *pointer_to(int id, struct rng *rng)
{
	size_t offsets[] = { 0, 0, rng_below(rng, model[id].bytes + 1), model[id].bytes };

	return id ? (char *)model[id].block + offsets[rng_below(rng, 4)] : NULL;
}

static void check_points_to(const char *pointer, int id)
{
	CHECK(!id || model[id].block);
	CHECK_OP((uintptr_t)pointer - (uintptr_t)model[id].block, <=, model[id].bytes);
	CHECK(pointer >= (char *)model[id].block);
}

static void check_node(int id)
{
	CHECK(model[id].block);
	CHECK_OP(*(long *)model[id].block, ==, id);
	for (int i = 0; !model[id].is_leaf && i < EDGES; i++)
		check_points_to(edges_of(id)[i], model[id].edges[i]);
}

static void enqueue(int id, int *count)
{
	if (id && model[id].visit != visits) {
		model[id].visit = visits;
		queue[(*count)++] = id;
	}
}

/* Checks all that the model can reach, and gives how much that is. */
static int check_reachable(void)
{
	int count = 0;

	visits++;
	for (int i = 0; i < ROOTS; i++)
		enqueue(root_ids[i], &count);
	for (int i = 0; i < THREADS; i++)
		enqueue(held_ids[i], &count);
	for (int next = 0; next < count; next++) {
		check_node(queue[next]);
		for (int i = 0; i < EDGES; i++)
			enqueue(model[queue[next]].edges[i], &count);
	}
	return count;
}

/* A place for a pointer, found by a random walk, and the model's entry for it. */
static char **pick_place(struct rng *rng, int **id)
{
	size_t index = rng_below(rng, ROOTS);
	char **place = &roots[index];

	for (*id = &root_ids[index]; **id && !model[**id].is_leaf && rng_below(rng, 16);) {
		check_node(**id);
		index = rng_below(rng, EDGES);
		place = &edges_of(**id)[index];
		*id = &model[**id].edges[index];
	}
	return place;
}

static int add_node(long *block, size_t bytes, bool is_leaf, struct rng *rng)
{
	int id = ++nodes, *other;

	model[id] = (struct model){ .block = block, .bytes = bytes, .is_leaf = is_leaf };
	CHECK_OP(karena_gc_add_link(&model[id].block, block), ==, 0);
	*block = id;
	/* Some edges go to nodes that others hold too, which makes cycles. */
	if (!is_leaf && !rng_below(rng, 4)) {
		pick_place(rng, &other);
		model[id].edges[1] = *other;
		edges_of(id)[1] = pointer_to(*other, rng);
	}
	return id;
}

/* Cuts a subgraph off, holds it only in a local variable while allocating, and grafts it back. */
static void step(int thread, struct rng *rng)
{
	size_t bytes = 8 * (EDGES + 1 + rng_size(rng, 0, rng_below(rng, 500) ? 4 : 14));
	bool is_leaf = !rng_below(rng, 8);
	char **place, *held;
	long *block;
	int *id, new;

	pthread_mutex_lock(&lock);
	place = pick_place(rng, &id);
	held = *place;
	held_ids[thread] = *id;
	*place = NULL;
	*id = 0;
	pthread_mutex_unlock(&lock);

	block = is_leaf ? karena_gc_alloc_noscan(bytes) : karena_gc_alloc(bytes);
	CHECK(is_leaf || is_filled(block, 0, bytes));

	pthread_mutex_lock(&lock);
	check_points_to(held, held_ids[thread]);
	new = add_node(block, bytes, is_leaf, rng);
	if (!is_leaf) {
		edges_of(new)[EDGES - 1] = held;
		model[new].edges[EDGES - 1] = held_ids[thread];
	}
	place = pick_place(rng, &id);
	*place = pointer_to(new, rng);
	*id = new;
	held_ids[thread] = 0;
	/* The model's link is weak, so this has kept the block until now. */
	opaque(block);
	pthread_mutex_unlock(&lock);
}

static void *mutate(void *number)
{
	int thread = (int)(intptr_t)number;
	struct rng rng = { seed * THREADS + thread };

	for (int i = 1; i <= STEPS; i++) {
		step(thread, &rng);
		if (i % (STEPS / CHECKS))
			continue;
		CHECK_OP(karena_gc_collect(), ==, 0);
		pthread_mutex_lock(&lock);
		check_reachable();
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void run_model(void *argument)
{
	pthread_t threads[THREADS];
	int reachable, alive = 0;

	seed = (uintptr_t)argument;
	model = map_table(MAX_NODES * sizeof(*model));
	queue = map_table(MAX_NODES * sizeof(*queue));
	for (intptr_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(mutate, (void *)i);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	collect();
	reachable = check_reachable();
	for (int id = 1; id <= nodes; id++)
		alive += !!model[id].block;
	printf("%d nodes, %d reachable, %d more kept, %ju collections", nodes, reachable,
	       alive - reachable, (uintmax_t)gc_stats().collections);
	fflush(stdout);
	CHECK_OP(reachable, >, 10000);
	CHECK_OP(nodes - reachable, >, 10000);
	CHECK_OP(100 * (alive - reachable), <, nodes - reachable);
	CHECK_OP(gc_stats().collections, >, THREADS * CHECKS + 1);
}

TEST(random_graphs_match_the_model)
{
	struct outcome outcome;

	for (uintptr_t i = 1; i <= 3; i++) {
		run_function(&outcome, run_model, (void *)i);
		EXPECT_SUCCESS(&outcome);
		TH_LOG("seed %ju: %s", (uintmax_t)i, outcome.out);
	}
}

struct cell {
	struct cell *next;
	long value;
};

static void *mark_long_list(void *unused)
{
	const long length = 10000000;
	struct cell *head = NULL;
	long before;

	for (long i = 1; i <= length; i++) {
		struct cell *cell = karena_gc_alloc(sizeof(*cell));

		*cell = (struct cell){ head, i };
		head = cell;
	}
	reset_peak_rss();
	before = peak_rss_bytes();
	collect();
	CHECK_OP(peak_rss_bytes() - before, <, 4 * MIB);
	CHECK_OP(gc_stats().live_bytes, >=, length * sizeof(*head));
	for (long i = length; i; i--, head = head->next)
		CHECK_OP(head->value, ==, i);
	return unused;
}

/* Neither the thread's stack nor the marker's own grows with the list. */
TEST(ten_million_nodes_on_a_stack_of_64_kib)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 * KIB);
	ASSERT_EQ(0, pthread_create(&thread, &attributes, mark_long_list, NULL));
	join_thread(thread);
}

#define CHAIN_LENGTH 5000
#define MAX_CHAIN_WORDS 20

/* Each block has one pointer, at @link_index, which leads @offset bytes into the previous block. */
static char *make_chain(size_t word_count, size_t link_index, size_t offset, size_t gap_count)
{
	char *head = NULL;

	for (int i = 0; i < CHAIN_LENGTH; i++) {
		char **block = karena_gc_alloc(word_count * sizeof(*block));

		block[link_index] = head;
		head = (char *)block + offset;
		for (size_t j = 0; j < gap_count; j++)
			CHECK(karena_gc_alloc(word_count * sizeof(*block)));
	}
	return head;
}

static void check_chain(size_t word_count, size_t link_index, size_t offset, size_t gap_count)
{
	char *pointer = make_chain(word_count, link_index, offset, gap_count);
	int length = 0;

	CHECK_OP(karena_gc_collect(), ==, 0);
	for (; pointer; pointer = ((char **)(pointer - offset))[link_index], length++)
		CHECK(karena_gc_base(pointer) == pointer - offset);
	CHECK_OP(length, ==, CHAIN_LENGTH);
}

/* Adjacent blocks are followed as a run, and those with gaps between them in batches. */
TEST(chains_of_each_small_size_survive)
{
	for (size_t word_count = 1; word_count <= MAX_CHAIN_WORDS; word_count++) {
		for (size_t gap_count = 0; gap_count <= 16; gap_count += 16) {
			check_chain(word_count, 0, word_count * sizeof(void *), gap_count);
			check_chain(word_count, word_count - 1, 0, gap_count);
			check_chain(word_count, word_count / 2, 1, gap_count);
		}
	}
}

#define SPARSE_WORDS 20000

/* Every @stride words from the end of @words, and its first word. */
static bool is_pointer_index(size_t index, size_t word_count, size_t stride)
{
	return !index || (word_count - 1 - index) % stride == 0;
}

static void check_sparse_range(void **words, size_t word_count, size_t stride)
{
	for (size_t i = 0; i < word_count; i++)
		words[i] =
			is_pointer_index(i, word_count, stride) ? karena_gc_alloc_noscan(1) : NULL;
	CHECK_OP(karena_gc_collect(), ==, 0);
	for (size_t i = 0; i < word_count; i++)
		CHECK(karena_gc_base(words[i]) == words[i]);
}

/* The marker skips words in groups: a lone pointer must be found at any offset in a group. */
TEST(lone_pointers_in_a_long_range_are_found)
{
	static const size_t strides[] = { 17, 65, 81, 131, 4097, 4161, SPARSE_WORDS };
	void **words = calloc(SPARSE_WORDS, sizeof(*words));

	ASSERT_NE(NULL, words);
	for (size_t first = 0; first < 18; first++) {
		ASSERT_EQ(0, karena_gc_add_roots(words + first,
						 (SPARSE_WORDS - first) * sizeof(*words)));
		for (size_t i = 0; i < ARRAY_SIZE(strides); i++)
			check_sparse_range(words + first, SPARSE_WORDS - first, strides[i]);
		ASSERT_EQ(0, karena_gc_remove_roots(words + first));
	}
	free(words);
}

#define COMB_WORDS 256
#define COMB_LINKS 5000

/* Each link is too long to scan at once, and its end waits on the marker's stack. */
static void **make_comb(void)
{
	void **head = NULL;

	for (int i = 0; i < COMB_LINKS; i++) {
		void **link = karena_gc_alloc(COMB_WORDS * sizeof(void *));
		void *filler = karena_gc_alloc_noscan(1);

		link[0] = head;
		for (int j = 1; j < COMB_WORDS - 1; j++)
			link[j] = filler;
		link[COMB_WORDS - 1] = karena_gc_alloc(1);
		head = link;
	}
	return head;
}

static void check_comb(void **link)
{
	for (int i = 0; i < COMB_LINKS; i++, link = link[0])
		CHECK(link && karena_gc_base(link) && karena_gc_base(link[COMB_WORDS - 1]));
}

TEST(marking_needs_no_memory)
{
	void **comb;

	karena_gc_set_parallel(false);
	comb = make_comb();
	collect();
	check_comb(comb);
	ASSERT_EQ(0, setrlimit(RLIMIT_AS, &(struct rlimit){ 0, RLIM_INFINITY }));
	ASSERT_EQ(0, karena_gc_collect());
	check_comb(comb);
}

TEST_HARNESS_MAIN
