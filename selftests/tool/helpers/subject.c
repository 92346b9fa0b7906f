// SPDX-License-Identifier: MIT
/* subject MODE [SEED]: a process for the tool to inspect. It prints "ready", and never exits. */
#include <fcntl.h>
#include <karena/karena.h>
#include <link.h>
#include <linux/karena.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/inspect.h"
#undef KIB
#undef MIB
#undef GIB
#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"
#include "lib/rng.h"

#define IDLE_BYTES (16 * MIB)
#define SMALL_COUNT 65536
#define SMALL_BYTES 256
#define SURVIVOR_STRIDE 8
#define THREAD_COUNT 4

static struct rng rng;

/* Without stdio, which would allocate. */
static void announce(void)
{
	CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
}

static void *sleep_forever(void *)
{
	while (pause())
		;
	return NULL;
}

static void free_idle_block(void)
{
	free(touch(malloc(IDLE_BYTES), IDLE_BYTES));
}

static void run_asleep(void)
{
	free_idle_block();
}

static void run_threaded(void)
{
	start_thread(sleep_forever, NULL);
	free_idle_block();
}

static void run_busy(void)
{
	free_idle_block();
	announce();
	while (!usleep(1000))
		for (int i = 0; i < 1000; i++)
			free(opaque(malloc(16)));
}

static void run_growing(void)
{
	announce();
	for (int i = 0; i < 4096 && !usleep(50000); i++)
		touch(malloc(32 * KIB), 32 * KIB);
}

/* Every page keeps a block. */
static void run_fragmented(void)
{
	static void *blocks[SMALL_COUNT];

	for (int i = 0; i < SMALL_COUNT; i++)
		blocks[i] = touch(malloc(SMALL_BYTES), SMALL_BYTES);
	for (int i = 0; i < SMALL_COUNT; i++)
		if (i % SURVIVOR_STRIDE)
			free(blocks[i]);
}

static void *fill_cache(void *barrier)
{
	for (size_t bytes = 16; bytes <= 256 * KIB; bytes *= 2)
		for (int i = 0; i < 100; i++)
			free(touch(malloc(bytes), bytes));
	pthread_barrier_wait(barrier);
	return sleep_forever(NULL);
}

/* Writes its own statistics to the file own.json. */
static void run_cached(void)
{
	static pthread_barrier_t barrier;
	struct karena_stats stats;
	char text[256];
	int length;

	pthread_barrier_init(&barrier, NULL, THREAD_COUNT + 1);
	for (int i = 0; i < THREAD_COUNT; i++)
		start_thread(fill_cache, &barrier);
	pthread_barrier_wait(&barrier);
	touch(malloc(3 * MIB), 3 * MIB);
	CHECK(!karena_stats(&stats));
	length = snprintf(text, sizeof(text), "[%lu,%lu,%lu,%lu,%lu]", stats.live_bytes,
			  stats.free_bytes, stats.cached_bytes, stats.mapped_bytes, stats.arenas);
	CHECK(write(open("own.json", O_WRONLY | O_CREAT, 0600), text, length) == length);
}

static void run_leaderless(void)
{
	start_thread(sleep_forever, touch(malloc(IDLE_BYTES), IDLE_BYTES));
	announce();
	pthread_exit(NULL);
}

static void run_undumpable(void)
{
	CHECK(!prctl(PR_SET_DUMPABLE, 0));
}

static int find_block(struct dl_phdr_info *object, size_t, void *result)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		char *name = segment->p_type == PT_NOTE ?
				     memmem((char *)object->dlpi_addr + segment->p_vaddr,
					    segment->p_memsz, INSPECT_NOTE_NAME,
					    sizeof(INSPECT_NOTE_NAME)) :
				     NULL;
		s32 offset;

		if (!name)
			continue;
		memcpy(&offset, name + 8, sizeof(offset));
		*(void **)result = name + 8 + offset;
	}
	return 0;
}

static struct inspect_block *get_block(void)
{
	struct inspect_block *block = NULL;

	dl_iterate_phdr(find_block, (void *)&block);
	CHECK(block && opaque(malloc(100)));
	return block;
}

static struct karena_root *get_control_block(void)
{
	return (struct karena_root *)get_block()->control_block;
}

static void run_cyclic(void)
{
	struct karena_root *root = get_control_block();

	((struct karena_cache *)root->caches)->next = root->caches;
}

static void run_miscounted(void)
{
	get_control_block()->arena_count = UINT32_MAX;
}

static void run_unmapped_table(void)
{
	get_control_block()->ledgers[0] = 8;
}

/* Overwrites a few words of what the tool reads, with numbers of any size or with addresses. */
static void run_garbled(void)
{
	struct inspect_block *block = get_block();
	struct karena_root *root = (struct karena_root *)block->control_block;
	const struct karena_cache *cache = (struct karena_cache *)root->caches;
	const u64 tables[] = { block->self,	  block->control_block, root->arenas,
			       root->class_bytes, root->ledgers[0],	root->caches,
			       cache->stacks };

	for (size_t count = rng_between(&rng, 1, 4); count; count--) {
		u64 *word = (u64 *)tables[rng_below(&rng, ARRAY_SIZE(tables))] + rng_below(&rng, 7);

		*word = rng_below(&rng, 3) ? rng_next(&rng) >> rng_below(&rng, 64) :
					     tables[rng_below(&rng, ARRAY_SIZE(tables))];
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "asleep", run_asleep },
		{ "threaded", run_threaded },
		{ "busy", run_busy },
		{ "growing", run_growing },
		{ "fragmented", run_fragmented },
		{ "cached", run_cached },
		{ "leaderless", run_leaderless },
		{ "undumpable", run_undumpable },
		{ "cyclic", run_cyclic },
		{ "miscounted", run_miscounted },
		{ "unmapped-table", run_unmapped_table },
		{ "garbled", run_garbled },
	};
	size_t index = 0;

	CHECK(argc >= 2);
	/* For Yama, since the tool is not an ancestor. Without Yama this fails. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	rng.state = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
	while (strcmp(modes[index].name, argv[1]) != 0)
		CHECK(++index < ARRAY_SIZE(modes));
	modes[index].run();
	announce();
	sleep_forever(NULL);
	return 0;
}
