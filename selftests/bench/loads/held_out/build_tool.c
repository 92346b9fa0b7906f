// SPDX-License-Identifier: MIT
/*
 * A recursive build: each step forks a short process from a parent with an almost empty heap. The
 * child reads a manifest of load->sizes targets, interns their paths, expands each command line,
 * and exits without freeing the graph, as make and ninja do. Its heap is therefore always new.
 */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "held_out.h"

constexpr struct sizes INPUT_COUNTS = { 2, 32 };
constexpr struct sizes FLAG_SIZES = { 32, 512 };
constexpr size_t MANIFEST_BYTES_PER_TARGET = 200;
constexpr size_t PATHS_PER_TARGET = 3;
constexpr size_t INITIAL_BUCKET_COUNT = 64;

struct node {
	struct node *next, **inputs;
	size_t path_id, input_count, input_capacity, command_bytes;
	char *path, *command;
};

struct graph {
	struct node **buckets;
	size_t bucket_count, node_count;
};

static void link_node(struct graph *graph, struct node *node)
{
	struct node **bucket = &graph->buckets[node->path_id & (graph->bucket_count - 1)];

	node->next = *bucket;
	*bucket = node;
}

static void grow_table(struct graph *graph)
{
	struct graph old = *graph;

	graph->bucket_count *= 2;
	graph->buckets = xcalloc(graph->bucket_count, sizeof(void *));
	for (size_t i = 0; i < old.bucket_count; i++)
		for (struct node *node = old.buckets[i], *next; node; node = next) {
			next = node->next;
			link_node(graph, node);
		}
	xfree(old.buckets);
}

/* The lexer allocates the path before the lookup, so a known path is freed again. */
static struct node *intern_path(struct graph *graph, size_t path_id)
{
	uint64_t path_seed = path_id;
	char *path =
		create_filled_block(random_size(&path_seed, (struct sizes){ 24, 192 }), path_id);
	struct node *node = graph->buckets[path_id & (graph->bucket_count - 1)];

	for (; node; node = node->next)
		if (block_read(node->path) == block_read(path) && node->path_id == path_id) {
			xfree(path);
			return node;
		}
	if (++graph->node_count > graph->bucket_count)
		grow_table(graph);
	node = xmalloc(sizeof(*node));
	*node = (struct node){ .path_id = path_id, .path = path };
	link_node(graph, node);
	return node;
}

/* @word is in the format of block_write(). */
static void append_word(struct node *target, const void *word)
{
	size_t bytes = word_read(word, 0);

	target->command = xrealloc(target->command, target->command_bytes + bytes);
	memcpy(target->command + target->command_bytes, word, bytes);
	target->command_bytes += bytes;
}

static uint64_t run_tool(size_t target_count, uint64_t seed)
{
	struct graph graph = { xcalloc(INITIAL_BUCKET_COUNT, sizeof(void *)), INITIAL_BUCKET_COUNT,
			       0 };
	void *manifest = create_filled_block(target_count * MANIFEST_BYTES_PER_TARGET, seed);
	size_t source_count = PATHS_PER_TARGET * target_count;
	uint64_t checksum;

	for (size_t i = 0; i < target_count; i++) {
		struct node *target = intern_path(&graph, source_count + i);

		for (size_t remaining = random_size(&seed, INPUT_COUNTS); remaining; remaining--) {
			target->inputs = reserve_item(target->inputs, target->input_count,
						      &target->input_capacity, sizeof(void *));
			target->inputs[target->input_count++] =
				intern_path(&graph, random_skewed_index(&seed, source_count));
		}
	}
	checksum = block_delete(manifest);
	for (size_t i = 0; i < target_count; i++) {
		struct node *target = intern_path(&graph, source_count + i);
		void *flags = create_filled_block(random_size(&seed, FLAG_SIZES), seed);

		append_word(target, flags);
		for (size_t input = 0; input < target->input_count; input++)
			append_word(target, target->inputs[input]->path);
		checksum += block_delete(flags) + target->command_bytes +
			    word_read(target->command, target->command_bytes - sizeof(checksum));
	}
	return checksum;
}

uint64_t load_build_tool(const struct load *load, uint64_t seed)
{
	uint64_t *shared_checksum = mmap(nullptr, sizeof(*shared_checksum), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared_checksum == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	for (size_t step = 0; step < load->steps; step++) {
		size_t target_count = random_size(&seed, load->sizes);
		pid_t child_pid = fork();
		int status;

		if (!child_pid) {
			*shared_checksum += run_tool(target_count, random_next(&seed));
			_exit(EXIT_SUCCESS);
		}
		if (child_pid < 0 || waitpid(child_pid, &status, 0) < 0)
			err(EXIT_FAILURE, "fork or waitpid in step %zu", step);
		if (status)
			errx(EXIT_FAILURE, "the child of step %zu has wait status %#x", step,
			     status);
	}
	return *shared_checksum;
}
