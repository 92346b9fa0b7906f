// SPDX-License-Identifier: MIT
/*
 * Threads that hand blocks to each other, sleep, exit, trim and read statistics, for
 * ThreadSanitizer. It keeps malloc for itself, so this calls the core directly.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/realloc.h"
#include "core/stats.h"
#include "core/trim.h"
#include "lib/rng.h"

#define THREADS 10
#define GENERATIONS 6
#define STEPS 20000
#define SLOTS 4096
#define STEPS_PER_CHORE 4000
/* Long enough for a scan to close the thread's gates, and for a later one to drain its cache. */
#define SLEEP_US 50000

static size_t *slots[SLOTS];

/*
 * The kernel's mmap lock orders an munmap() before the mmap() that reuses its addresses, and with
 * them their page map entries. The linker's --wrap shows that to ThreadSanitizer.
 */
static unsigned int unmap_count;

typeof(mmap) real_mmap __asm__("__real_mmap"), wrap_mmap __asm__("__wrap_mmap");
typeof(munmap) real_munmap __asm__("__real_munmap"), wrap_munmap __asm__("__wrap_munmap");

void *wrap_mmap(void *hint, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	void *start = real_mmap(hint, bytes, protection, flags, fd, offset);

	(void)load_acquire(&unmap_count);
	return start;
}

int wrap_munmap(void *start, size_t bytes)
{
	__atomic_add_fetch(&unmap_count, 1, __ATOMIC_RELEASE);
	return real_munmap(start, bytes);
}

static size_t *make_block(struct rng *rng)
{
	size_t bytes = rng_size(rng, 4, rng_below(rng, 100) ? 12 : 20);
	size_t *block = rng_below(rng, 4) ? block_alloc(bytes) : block_alloc_zeroed(bytes);

	if (block && !rng_below(rng, 8))
		block = block_realloc(block, bytes += bytes / 2);
	if (!block)
		abort();
	block[0] = bytes / sizeof(*block) - 1;
	block[block[0]] = block[0];
	return block;
}

static void drop_block(size_t *block)
{
	if (block && (!block[0] || block[block[0]] != block[0]))
		abort();
	block_free(block);
}

static void *work(void *rng)
{
	struct karena_stats stats;

	for (int step = 0; step < STEPS; step++) {
		drop_block(exchange(&slots[rng_below(rng, SLOTS)], make_block(rng)));
		drop_block(make_block(rng));
		if (!rng_below(rng, STEPS_PER_CHORE))
			trim_heap();
		if (!rng_below(rng, STEPS_PER_CHORE))
			stats_from_library(&stats);
		if (!rng_below(rng, STEPS_PER_CHORE))
			usleep(SLEEP_US);
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];
	struct rng rngs[THREADS];
	struct karena_stats stats;

	for (int generation = 0; generation < GENERATIONS; generation++) {
		for (int i = 0; i < THREADS; i++) {
			rngs[i].state = generation * THREADS + i;
			if (pthread_create(&threads[i], NULL, work, &rngs[i]))
				abort();
		}
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	for (int i = 0; i < SLOTS; i++)
		drop_block(slots[i]);
	stats_from_library(&stats);
	printf("%lu bytes are live at the end\n", stats.live_bytes);
	return stats.live_bytes != 0;
}
