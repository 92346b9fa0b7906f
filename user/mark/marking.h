/* SPDX-License-Identifier: MIT */
/* The parameters and the result of marking. */
#ifndef KARENA_MARK_MARKING_H
#define KARENA_MARK_MARKING_H

#include "mark/blocks.h"

struct marking {
	enum space space;
	u8 white, black; /* neither is MARK_NONE */
	bool is_parallel; /* use the threads of mark_workers_start() */
	uintptr_t low, high; /* the space is within these; both 0 if that is not known */
	custom_scan_fn *scan_custom; /* for LAYOUT_CUSTOM */

	/* Optional, for blocks that block_find() does not know. Workers call the first too. */
	bool (*find_other)(const void *address, struct block *block);
	void (*walk_others)(block_fn *visit, void *context);
};

/* What has turned black since mark_begin(). Workers may count a few blocks twice. */
struct marked {
	size_t scanned_bytes, leaf_bytes;
	size_t cross_slab_count; /* of pointers from one of the collector's slabs to another */
};

#endif /* KARENA_MARK_MARKING_H */
