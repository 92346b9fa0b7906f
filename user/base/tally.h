/* SPDX-License-Identifier: MIT */
/*
 * The sums behind a heap profile, each change in constant time: what is live, what
 * was live at the peak, and the course of the total. The profiler keeps them for its
 * samples, and the tool for the events of a trace.
 */
#ifndef KARENA_BASE_TALLY_H
#define KARENA_BASE_TALLY_H

#include "base/util.h"

#define TIMELINE_POINTS 512

enum measure {
	MEASURE_ALLOCATED,
	MEASURE_LIVE,
	MEASURE_PEAK,
	MEASURES
};

struct amount {
	u64 blocks;
	u64 bytes;
};

/*
 * One part of the heap. Copying every part at every new peak would be slow, so each
 * catches up when it next changes: while @peaks lags, its share is what is live.
 */
struct tally {
	struct amount of[MEASURES];
	u64 peaks;
};

/* Point i is the most that was live in [i << shift, (i + 1) << shift) of any clock. */
struct timeline {
	u64 bytes[TIMELINE_POINTS];
	u32 count;
	u32 shift;
};

struct heap_total {
	u64 live_bytes;
	u64 peak_bytes;
	u64 peaks; /* how often @peak_bytes has risen */
	struct timeline timeline;
};

static inline void amount_add(struct amount *sum, struct amount more)
{
	sum->blocks += more.blocks;
	sum->bytes += more.bytes;
}

/* Brings of[MEASURE_PEAK] up to date. */
static inline void tally_settle(struct tally *tally, const struct heap_total *total)
{
	if (tally->peaks != total->peaks)
		tally->of[MEASURE_PEAK] = tally->of[MEASURE_LIVE];
	tally->peaks = total->peaks;
}

static inline void tally_allocate(struct tally *tally, struct heap_total *total,
				  struct amount amount)
{
	u64 *point = &total->timeline.bytes[total->timeline.count - 1];

	tally_settle(tally, total);
	amount_add(&tally->of[MEASURE_ALLOCATED], amount);
	amount_add(&tally->of[MEASURE_LIVE], amount);
	total->live_bytes += amount.bytes;
	if (total->live_bytes > *point)
		*point = total->live_bytes;
	if (total->live_bytes > total->peak_bytes) {
		total->peak_bytes = total->live_bytes;
		total->peaks++;
	}
}

static inline void tally_free(struct tally *tally, struct heap_total *total, struct amount amount)
{
	tally_settle(tally, total);
	tally->of[MEASURE_LIVE].blocks -= amount.blocks;
	tally->of[MEASURE_LIVE].bytes -= amount.bytes;
	total->live_bytes -= amount.bytes;
}

/* Appends points of @bytes until the last one contains @now. */
static inline void timeline_advance(struct timeline *line, u64 now, u64 bytes)
{
	while (line->count <= now >> line->shift) {
		if (line->count < TIMELINE_POINTS) {
			line->bytes[line->count++] = bytes;
			continue;
		}
		line->count /= 2;
		line->shift++;
		for (size_t i = 0; i < line->count; i++)
			line->bytes[i] = max_size(line->bytes[2 * i], line->bytes[2 * i + 1]);
	}
}

/* Moves the clock, which starts at 0. Call it before each change. */
static inline void total_advance(struct heap_total *total, u64 now)
{
	timeline_advance(&total->timeline, now, total->live_bytes);
}

/* Sizes are counted by powers of two: bucket n holds those over 2^(n-1), up to 2^n. */
#define SIZE_BUCKETS 65

static inline unsigned int size_bucket(u64 bytes)
{
	return bytes > 1 ? highest_bit(bytes - 1) + 1 : 0;
}

#endif /* KARENA_BASE_TALLY_H */
