/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What the files of the module share. Each uses only those listed before it.
 *
 * Lock order; the shrinker only tries the first two:
 *	client->reclaim_lock
 *	  mmap_lock
 *	    split_lock
 *	    registry_lock
 *	    client->lock
 *	      the lock of the shrinker's list_lru
 */
#ifndef KARENA_H
#define KARENA_H

#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>
#include <uapi/linux/karena.h>

#include "compat.h"

/* remote_mm.c: access to the memory of a process, whose contents are untrusted */

/* While it is locked, it holds a user of @mm and mmap_lock for reading. */
struct karena_remote_mm {
	struct mm_struct *mm;
	enum karena_wait_mode {
		KARENA_WAIT_NONE, /* in reclaim: no page fault, and only trylocks */
		KARENA_WAIT_PAGES, /* may swap a page in or break COW, but only trylocks */
		KARENA_WAIT_LOCKS, /* also waits for locks, until killed */
	} wait_mode;
};

struct karena_pin {
	struct page *page;
	void *data;
	unsigned int gup_flags; /* FOLL_WRITE or 0 */
};

bool karena_mm_is_forking(struct mm_struct *mm);
int karena_remote_lock(const struct karena_remote_mm *remote);
void karena_remote_unlock(const struct karena_remote_mm *remote);
int karena_remote_pin(const struct karena_remote_mm *remote, u64 address, unsigned int gup_flags,
		      struct karena_pin *pin);
void karena_remote_unpin(struct karena_pin *pin);
int karena_remote_read(const struct karena_remote_mm *remote, u64 address, void *to, size_t bytes);
int karena_remote_read_arena(const struct karena_remote_mm *remote, u64 table, u32 index,
			     struct karena_arena *arena);

/* client.c: the registry of attached heaps */

/* The fields of struct karena_root before its ledgers, whose number varies with the library. */
struct karena_header {
	u64 claim;
	u32 delay_ms;
	u32 arena_count;
	u64 arenas;
	u64 released_bytes;
	u32 class_count;
	u32 ledger_count;
	u64 class_bytes;
};

static_assert(sizeof(struct karena_header) == offsetof(struct karena_root, ledgers));

/* A position in a heap: an index in the arena table, and a chunk of that arena. */
struct karena_cursor {
	u32 arena;
	u64 chunk;
};

/* A resumable pass over the hinted chunks of a heap. */
struct karena_scan {
	enum karena_scan_goal {
		KARENA_SCAN_AGE, /* age idle pages, and release those at KARENA_RELEASE_AGE */
		KARENA_SCAN_DIRTY, /* release the idle pages that lack KARENA_PAGE_LAZY */
		KARENA_SCAN_ALL, /* release every idle page */
	} goal;
	struct karena_cursor *cursor;
	long budget_steps; /* a step is a chunk, a zap, or a batch of released pages */
	unsigned long released_pages;
	bool may_split; /* huge pages that it releases in part */
	bool found_pages; /* a chunk had a hint, other than for pages that may not be zapped */
	bool skipped_pages; /* the hints or states of a chunk could not be faulted in */
};

/*
 *	       doorbell fault            empty scan
 *	 IDLE ----------------> ACTIVE ----------------> ARMED
 *	  ^                       ^    doorbell fault    |   |
 *	  |                       +----------------------+   |
 *	  +--------------------------------------------------+
 *	                       empty scan
 *
 * Unmapping the doorbell leads from each of them to DETACHED. In ACTIVE and ARMED the work is
 * queued or running, and the client is on the shrinker's list.
 */
enum karena_worker_state {
	KARENA_STATE_IDLE, /* no idle pages; the doorbell page is not present */
	KARENA_STATE_ACTIVE, /* the doorbell page may be present, so reading it may not fault */
	KARENA_STATE_ARMED, /* the worker has zapped the doorbell page, and scans once more */
	KARENA_STATE_DETACHED,
};

/*
 * One control block in one address space. The doorbell's mapping owns a reference, as does the
 * work while it is queued, and whoever found the client in the registry or on the shrinker's list.
 */
struct karena_client {
	struct kref ref;
	struct mm_struct *mm; /* from mmgrab() */
	u64 control_block; /* the address of its struct karena_root */
	unsigned long doorbell; /* the address of the mapping */
	unsigned long created_jiffies;
	struct hlist_node node; /* registry_lock */

	/* A control block has one claim, so it has one scan at a time. */
	struct mutex reclaim_lock;
	struct karena_cursor shrinker_cursor; /* reclaim_lock */

	spinlock_t lock; /* for the next five fields */
	enum karena_worker_state state;
	bool under_pressure; /* the shrinker has asked the worker for a scan */
	enum karena_scan_goal urgent_goal; /* of that scan */
	struct karena_lru_entry *lru_entry;
	struct karena_heap_stats last_stats; /* shown when mmap_lock is not available */

	/* Owned by the work. In KARENA_STATE_IDLE, the doorbell fault sets @aged_jiffies. */
	struct delayed_work work;
	unsigned long interval_jiffies; /* between two KARENA_SCAN_AGE scans */
	unsigned long aged_jiffies; /* when the last one began */
	unsigned int failure_count; /* consecutive runs that failed, mostly at a trylock */
	bool is_scanning; /* @scan is incomplete */
	struct karena_scan scan;
	struct karena_cursor cursor;

	atomic64_t released_pages;
	atomic_long_t peak_pages;
};

/* The clients of one address space, each with a reference. */
struct karena_clients {
	unsigned int count;
	struct karena_client *client[KARENA_MAX_HEAPS];
};

struct karena_process {
	struct task_struct *task;
	const struct cred *cred;
	struct karena_clients clients;
};

struct karena_client *karena_client_create(struct vm_area_struct *doorbell, u64 control_block,
					   gfp_t gfp);
void karena_client_detach(struct karena_client *client);
void karena_client_put(struct karena_client *client);
struct vm_area_struct *karena_client_find_doorbell(struct karena_client *client);
int karena_client_read_header(struct karena_client *client, const struct karena_remote_mm *remote,
			      struct karena_header *header);
unsigned long karena_client_sample_peak(struct karena_client *client);
void karena_clients_get(struct mm_struct *mm, struct karena_clients *clients);
void karena_clients_put(struct karena_clients *clients);
unsigned long karena_clients_count(void);
int karena_process_get(struct pid *pid, struct karena_process *process);
void karena_process_put(struct karena_process *process);
bool karena_process_is_owned(const struct karena_process *process, const struct cred *cred);

/* reclaim.c: the releaser's half of the protocol */

#define KARENA_SLICE_STEPS 512 /* the budget of one run of the worker or the shrinker */

struct karena_counters {
	atomic64_t released_pages; /* by any means */
	atomic64_t worker_released_pages;
	atomic64_t shrinker_released_pages;
	atomic64_t worker_runs;
	atomic64_t worker_ns;
};

extern struct karena_counters karena_counters;

unsigned long karena_count_anonymous_pages(struct mm_struct *mm);
bool karena_may_zap(struct vm_area_struct *vma);
unsigned long karena_zap(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			 bool may_split);
int karena_reclaim_scan(struct karena_client *client, struct karena_scan *scan,
			const struct karena_remote_mm *remote);

/* shrinker.c: release under memory pressure */

int karena_shrinker_init(void (*request_scan)(struct karena_client *, enum karena_scan_goal));
void karena_shrinker_exit(void);
u64 karena_shrinker_add_locked(struct karena_client *client);
void karena_shrinker_remove_locked(struct karena_client *client);

/* worker.c: release by age */

int karena_worker_init(void);
void karena_worker_exit(void);
void karena_worker_attach(struct karena_client *client);
void karena_worker_wake(struct karena_client *client);
void karena_worker_detach(struct karena_client *client);

/* doorbell.c and pinned.c: the shared mappings, whose flags device.c has checked and set */

int karena_doorbell_init(void);
void karena_doorbell_exit(void);
int karena_doorbell_map(struct vm_area_struct *vma, u64 control_block);
int karena_pinned_map(struct vm_area_struct *vma);

/* stats.c: the statistics of a process */

struct karena_class {
	u64 class_bytes;
	struct karena_usage usage;
};

/* Too large for the stack. */
struct karena_snapshot {
	struct karena_heap_stats stats;
	unsigned int class_count;
	struct karena_class classes[2 * KARENA_MAX_CLASSES];
	unsigned long timeout_jiffies; /* left for waiting on mmap_lock, over all processes */

	/* Scratch space for one client. */
	u64 class_bytes[KARENA_MAX_CLASSES];
	struct karena_usage sum[KARENA_MAX_CLASSES];
	union {
		struct karena_usage shard_stats[KARENA_MAX_CLASSES];
		u64 stacks[2 * KARENA_MAX_CLASSES];
	};
};

void karena_snapshot_init(struct karena_snapshot *snapshot);
void karena_snapshot_read(struct karena_snapshot *snapshot, const struct karena_clients *clients);

/* ioctl.c and proc.c: the interfaces that device.c registers */

long karena_ioctl(struct file *file, unsigned int command, unsigned long argument);
int karena_proc_init(void);
void karena_proc_exit(void);

#endif /* KARENA_H */
