// SPDX-License-Identifier: MIT
#include "gc/probes.h"

#include <string.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"

#define PLANTED_BYTES 100

struct probe {
	void *link;
	size_t bytes;
};

struct planting {
	int number;
	void **word;
};

static struct probe *probes;

__attribute__((constructor(101))) static void map_probes(void)
{
	probes = map_table(PROBES * sizeof(*probes));
}

void *watch(int number, void *block)
{
	probes[number] = (struct probe){ block, 0 };
	CHECK_OP(karena_gc_add_link(&probes[number].link, block), >=, 0);
	return block;
}

char *watched_block(int number, size_t bytes)
{
	char *block = watch(number, karena_gc_alloc(bytes));

	probes[number].bytes = bytes;
	return memset(block, PROBE_BYTE, bytes);
}

bool is_alive(int number)
{
	return probes[number].link;
}

static void *check_intact(void *argument)
{
	const struct probe *probe = argument;

	return probe->link && is_filled(probe->link, PROBE_BYTE, probe->bytes) ? argument : NULL;
}

bool is_intact(int number)
{
	return join_thread(start_thread(check_intact, &probes[number]));
}

static void *call(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

void apart(void (*function)(void))
{
	join_thread(start_thread(call, function));
}

static void *plant_here(void *argument)
{
	const struct planting *planting = argument;

	*planting->word = watched_block(planting->number, PLANTED_BYTES);
	return NULL;
}

void plant(int number, void **word)
{
	join_thread(start_thread(plant_here, &(struct planting){ number, word }));
}

static void reuse(void)
{
	for (int i = 0; i < 1000; i++)
		CHECK(karena_gc_alloc(PLANTED_BYTES));
}

void collect(void)
{
	CHECK_OP(karena_gc_collect(), ==, 0);
	apart(reuse);
}

struct karena_gc_stats gc_stats(void)
{
	struct karena_gc_stats stats;

	CHECK_OP(karena_gc_stats(&stats), ==, 0);
	return stats;
}
