/* SPDX-License-Identifier: MIT */
/*
 * The layout of the sample store, which the tool reads from another process or from a mirror.
 *
 * A reader takes no lock, and the writer may be stopped at any instruction, so the store is valid
 * after each store instruction:
 *
 *	- A table only grows within a session, and its items never move.
 *	- An item is complete before its table's count includes it.
 *	- An item refers only to items of later tables, which were added before it. A reader
 *	  therefore loads each count after it has read the preceding table.
 *	- @session is odd while the tables are being cleared.
 *
 * The counters of different sites may be read at different times.
 */
#ifndef KARENA_DEBUG_PROFILE_STORE_H
#define KARENA_DEBUG_PROFILE_STORE_H

#include "base/tally.h"
#include "core/slab.h"

/* Raise it with any change to this file, or to how occupancy.c interprets the core's structs. */
#define STORE_VERSION 2
#define STORE_MAGIC 0x6b70726fU
/* Includes the layout of the core, so that a tool of another build refuses the store. */
#define STORE_LAYOUT                                                     \
	((u32)(STORE_VERSION << 24 ^ sizeof(struct profile_store) << 8 ^ \
	       offsetof(struct slab, states) ^ offsetof(struct slab, cls) << 16 ^ SMALL_CLASSES))

#define STORE_MAX_DEPTH 128
#define STORE_BUILD_ID_BYTES 32
#define STORE_NAME_BYTES 64

/* Segment n of a table has FIRST_SEGMENT_ITEMS << n items. */
#define FIRST_SEGMENT_ITEMS 256
#define STORE_SEGMENTS 20
#define STORE_MAX_ITEMS (FIRST_SEGMENT_ITEMS * (((size_t)1 << STORE_SEGMENTS) - 1))

/* A lease ends this long after the tool last set is_renewed. */
#define LEASE_MS 5000

enum store_table_id {
	TABLE_SAMPLES,
	TABLE_SITES,
	TABLE_FRAMES, /* a u32 index of a location each */
	TABLE_LOCATIONS,
	TABLE_MODULES,
	TABLE_PATHS, /* the bytes of null-terminated strings */
	TABLE_COUNT
};

/* A live sampled block. The item is reused after the block is freed. */
struct store_sample {
	u64 block; /* 0 if the item is vacant, or the block is being reallocated */
	u64 pagemap_entry;
	struct amount amount; /* the blocks and bytes that it represents */
	u32 site; /* in a vacant item, 1 + the index of the next vacant one, or 0 */
	u32 slot_bytes; /* 0 unless the block is a slot of a slab */
};

/* The sampled blocks with one backtrace and one size bucket. */
struct store_site {
	u32 first_frame;
	u16 depth;
	u16 bucket;
	u64 live_samples;
	struct tally counters;
};

struct store_location {
	u64 return_address;
	u64 module; /* 1 + its index, or 0 */
};

/* An ELF object as it was loaded when a backtrace passed through it. The first is the program. */
struct store_module {
	u64 start, limit; /* of its PT_LOAD segments; @limit is not aligned */
	u64 bias;
	u32 path; /* the index of its first byte; it may be relative */
	u32 build_id_bytes;
	u8 build_id[STORE_BUILD_ID_BYTES];
};

struct store_table {
	u64 count;
	u64 segments[STORE_SEGMENTS];
};

struct store_status {
	u32 magic, layout; /* 0 until the first start */
	u64 session;
	u64 start_ns; /* CLOCK_REALTIME */
	u64 largest_interval_bytes; /* of the session's samples */
	u64 interval_limit_bytes; /* 0 while sampling is stopped */
	u64 size_classes; /* the address of classes[] */
	u64 rss; /* the address of a mirror's struct rss_series, or 0 */
	u8 is_leased; /* sampling stops when the lease ends */
	u8 is_temporary; /* only leases have added to the session, and the next start discards it */
	u8 is_renewed; /* set by the tool, and cleared by the process */
	u8 has_lost_samples; /* for lack of memory */
	u8 answers_requests, checks_leaks; /* see debug/request.h; valid even if @magic is 0 */
	char process_name[STORE_NAME_BYTES];
};

struct profile_store {
	struct store_status status;
	struct store_table tables[TABLE_COUNT];
	struct heap_total total; /* its clock counts milliseconds since @status.start_ns */
};

struct rss_series {
	u64 start_ns; /* of the session that it belongs to */
	struct timeline timeline;
};

/*
 * The start of a mirror: a copy of a store, but for its samples. The addresses in @store are
 * offsets from that start. Table n is contiguous, at n * MIRROR_TABLE_BYTES.
 *
 * All processes of one `karena run` share a sparse memfd, the mirror file. It starts with the
 * option first_pid as a u64, and each process's mirror is at its pid * MIRROR_BYTES. Any process
 * that may yet begin a mirror shares an open file description that has a read lock.
 */
struct store_mirror {
	struct rss_series rss; /* written by the tool */
	u64 is_written; /* the process has written its profile at exit */
	struct profile_store store;
};

#define MIRROR_TABLE_BYTES GIB
#define MIRROR_BYTES (TABLE_COUNT * MIRROR_TABLE_BYTES)
/* The kernel's PID_MAX_LIMIT. */
#define MIRROR_PID_LIMIT (1 << 22)
#define MIRROR_FILE_BYTES (MIRROR_PID_LIMIT * MIRROR_BYTES)
#define MIRROR_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static inline size_t store_get_item_bytes(enum store_table_id id)
{
	static const u8 bytes[TABLE_COUNT] = {
		[TABLE_SAMPLES] = sizeof(struct store_sample),
		[TABLE_SITES] = sizeof(struct store_site),
		[TABLE_FRAMES] = sizeof(u32),
		[TABLE_LOCATIONS] = sizeof(struct store_location),
		[TABLE_MODULES] = sizeof(struct store_module),
		[TABLE_PATHS] = sizeof(char),
	};

	return bytes[id];
}

/* The segment that holds item @index. */
static inline size_t store_get_segment(size_t index)
{
	return highest_bit(index / FIRST_SEGMENT_ITEMS + 1);
}

static inline size_t store_get_first_index(size_t segment)
{
	return FIRST_SEGMENT_ITEMS * (((size_t)1 << segment) - 1);
}

#endif /* KARENA_DEBUG_PROFILE_STORE_H */
