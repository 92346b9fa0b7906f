/* SPDX-License-Identifier: MIT */
/* The free bytes that a sampled block pins. The library and the tool both link this. */
#ifndef KARENA_DEBUG_PROFILE_OCCUPANCY_H
#define KARENA_DEBUG_PROFILE_OCCUPANCY_H

#include "debug/profile/store.h"

/* An address space, or a mirror. @read returns false unless it has copied all @bytes. */
struct memory_reader {
	bool (*read)(const void *context, u64 address, void *buffer, size_t bytes);
	const void *context;
};

/*
 * The share of @sample's one block in the free bytes of its pages. @size_classes is a copy of the
 * process's classes[]. Returns 0 if the slab's metadata is unreadable or invalid, as it may be once
 * the block has been freed.
 */
u64 occupancy_get_pinned_bytes(const struct memory_reader *memory,
			       const struct size_class size_classes[SMALL_CLASSES],
			       const struct store_sample *sample);

#endif /* KARENA_DEBUG_PROFILE_OCCUPANCY_H */
