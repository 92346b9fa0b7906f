// SPDX-License-Identifier: MIT
/*
 * Steps are played in batches, and the clock stops between them. The blocks are never
 * touched, so the time is the allocator's own.
 *
 * A heap knows its peak footprint. A malloc is asked for its present one at the
 * trace's peak and at even steps, because glibc walks its free lists to answer.
 */
#include "cli/player.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system.h"

#define BATCH_STEPS 512
#define MALLOC_READINGS 16
#define TERMINAL_PROGRESS_SECONDS 0.25
#define LOG_PROGRESS_SECONDS 2.0
#define CLEAR_LINE "\r\033[K"

struct player {
	const struct script *script;
	const struct allocator *allocator;
	const struct step *steps;
	void **blocks;
	u64 own_bytes; /* what the tool itself holds of the malloc */
	double shown_seconds; /* when progress was last shown */
	bool on_terminal;
	struct outcome outcome;
};

/* Not from malloc, which is being measured; and with its faults taken now. */
static void *map(size_t bytes, int protection, int flags, int fd)
{
	void *start = mmap(NULL, bytes, protection, flags | MAP_POPULATE, fd, 0);

	if (start == MAP_FAILED)
		err(EXIT_FAILURE, "cannot hold the trace in memory");
	return start;
}

static inline bool play_step(const struct allocator *on, struct step step, void **block)
{
	switch (step.call) {
	case TRACE_ALLOC:
		*block = on->heap ? on->heap_alloc(on->heap, step.bytes) : on->malloc(step.bytes);
		return *block;
	case TRACE_RESIZE:
		/* realloc() would take 0 for a free. */
		*block = on->heap ? on->heap_realloc(on->heap, *block, step.bytes) :
				    on->realloc(*block, max_size(step.bytes, 1));
		return *block;
	default:
		on->heap ? on->heap_free(on->heap, *block) : on->free(*block);
		return true;
	}
}

static void play_batch(struct player *player, u64 end)
{
	const struct step *steps = player->steps;
	u64 i = player->outcome.steps;
	u64 start_ns = os_now_ns();

	while (i < end && play_step(player->allocator, steps[i], &player->blocks[steps[i].block]))
		i++;
	player->outcome.seconds += (double)(os_now_ns() - start_ns) / 1e9;
	player->outcome.steps = i;
	player->outcome.out_of_memory = i < end;
}

static void show_progress(struct player *player)
{
	const struct outcome *outcome = &player->outcome;
	bool terminal = player->on_terminal;

	if (outcome->seconds - player->shown_seconds <
	    (terminal ? TERMINAL_PROGRESS_SECONDS : LOG_PROGRESS_SECONDS))
		return;
	player->shown_seconds = outcome->seconds;
	/* Not by stderr, which would show the escape as text. */
	dprintf(STDERR_FILENO, "%s%s: %.1f%% after %.0f s%s", terminal ? CLEAR_LINE : "",
		player->allocator->name,
		100 * (double)outcome->steps / (double)player->script->steps, outcome->seconds,
		terminal ? "" : "\n");
}

static void read_malloc(struct player *player)
{
	struct mallinfo2 info = player->allocator->mallinfo2();

	player->outcome.footprint_bytes =
		max_size(player->outcome.footprint_bytes,
			 sub_sat(info.arena + info.hblkhd, player->own_bytes));
}

static u64 next_reading(const struct script *script, u64 played)
{
	u64 spacing = script->steps / MALLOC_READINGS + BATCH_STEPS;
	u64 next = min_size((played / spacing + 1) * spacing, script->steps);

	return played < script->peak_step ? min_size(next, script->peak_step) : next;
}

struct outcome play(const struct script *script, const struct allocator *allocator,
		    double max_seconds)
{
	size_t step_bytes = script->steps * sizeof(struct step);
	size_t block_bytes = script->blocks * sizeof(void *);
	struct player player = {
		.script = script,
		.allocator = allocator,
		.steps = map(step_bytes, PROT_READ, MAP_SHARED, script->fd),
		.blocks = map(block_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1),
		.on_terminal = isatty(STDERR_FILENO),
	};
	struct outcome *outcome = &player.outcome;
	struct karena_heap_usage usage;

	if (!allocator->heap) {
		struct mallinfo2 info = allocator->mallinfo2();

		player.own_bytes = info.uordblks + info.hblkhd;
	}
	while (outcome->steps < script->steps && !outcome->out_of_memory &&
	       outcome->seconds < max_seconds) {
		u64 reading = next_reading(script, outcome->steps);

		play_batch(&player, min_size(outcome->steps + BATCH_STEPS, reading));
		if (!allocator->heap && outcome->steps == reading)
			read_malloc(&player);
		show_progress(&player);
	}
	if (player.on_terminal && player.shown_seconds > 0)
		dprintf(STDERR_FILENO, CLEAR_LINE);
	if (allocator->heap) {
		allocator->heap_get_usage(allocator->heap, &usage);
		outcome->footprint_bytes = usage.peak_footprint_bytes;
	}
	munmap(player.blocks, block_bytes);
	munmap((void *)player.steps, step_bytes);
	return *outcome;
}
