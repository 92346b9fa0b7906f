// SPDX-License-Identifier: MIT
/*
 * Leaks through every path of four calls to step_0(), step_1() and step_2(), many times and
 * in varying order. A block's size is 1 followed by its path's digits, the innermost call first.
 */
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))
#define LAST_SCALE 1000 /* of the fourth digit */
#define PATH_COUNT 81
#define ROUND_COUNT 20

static void *volatile last_block;
static unsigned int random_state = 1;

static unsigned int get_random(void)
{
	random_state = random_state * 1103515245 + 12345;
	return random_state >> 16;
}

static void step_0(unsigned int path, size_t bytes, size_t scale);
static void step_1(unsigned int path, size_t bytes, size_t scale);
static void step_2(unsigned int path, size_t bytes, size_t scale);
static typeof(step_0) *volatile steps[] = { step_0, step_1, step_2 };

static NOINLINE void leak_block(unsigned int, size_t bytes, size_t scale)
{
	last_block = malloc(scale + bytes);
}

/* Adds @digit to the size, and calls the next step of the path or leak_block(). */
#define CALL_NEXT(digit)                                                                        \
	(scale == LAST_SCALE ? leak_block : steps[path % 3])(path / 3, bytes + (digit) * scale, \
							     scale * 10)

/* These two have equal frames, so their callees have equal stack pointers. */
static NOINLINE void step_0(unsigned int path, size_t bytes, size_t scale)
{
	CALL_NEXT(0);
}

static NOINLINE void step_1(unsigned int path, size_t bytes, size_t scale)
{
	CALL_NEXT(1);
}

/* The array varies in size, and keeps the return addresses of earlier paths. */
static NOINLINE void step_2(unsigned int path, size_t bytes, size_t scale)
{
	char array[1 + get_random() % 100];

	__asm__ volatile("" : : "r"(array) : "memory");
	CALL_NEXT(2);
}

int main(void)
{
	for (unsigned int round = 0; round < ROUND_COUNT; round++)
		for (unsigned int i = 0, start = get_random(); i < PATH_COUNT; i++) {
			unsigned int path = (start + i * (3 * round + 1)) % PATH_COUNT;

			steps[path % 3](path / 3, 0, 1);
		}
	return 0;
}
