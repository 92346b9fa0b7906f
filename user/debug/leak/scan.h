/* SPDX-License-Identifier: MIT */
/* Finds the unreachable blocks, and aggregates them by allocation backtrace. It prints nothing. */
#ifndef KARENA_DEBUG_LEAK_SCAN_H
#define KARENA_DEBUG_LEAK_SCAN_H

#include "debug/backtrace/depot.h"
#include "mark/blocks.h"

struct leak_block_info {
	size_t bytes; /* the requested size */
	backtrace_id allocated;
	bool is_freed; /* the block is quarantined */
};

/* The scan's only interface to the code that records blocks. The world is stopped in each call. */
struct leak_block_source {
	/* Returns false if the block at @start has no record. Such a block is a root. */
	bool (*get_info)(const void *start, struct leak_block_info *info);
	/* Live blocks that are not in the core's page map, and the range that contains them. */
	bool (*find_external)(const void *address, struct block *block);
	void (*walk_external)(block_fn *visit, void *context);
	const char *external_start;
	size_t external_bytes;
};

/* The direct or the indirect leaks that have one allocation backtrace. */
struct leak_site {
	size_t bytes, blocks;
	backtrace_id backtrace;
	bool is_indirect;
};

struct leak_scan {
	const char *error; /* NULL on success */
	/* A direct and an indirect site for each backtrace id. Those without leaks are zeroed. */
	struct leak_site *sites;
	size_t site_count;
};

/* Call it once, before the first scan. */
void leak_scan_init(const struct leak_block_source *source);

/* Fills the zeroed *@scan. Returns false, with no scan done, if world_try_enter() fails. */
bool leak_try_scan(struct leak_scan *scan);
void leak_scan_release(struct leak_scan *scan);

#endif /* KARENA_DEBUG_LEAK_SCAN_H */
