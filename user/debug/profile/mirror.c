// SPDX-License-Identifier: MIT
/*
 * The store itself is private memory, because a forked child needs its own copy. The mirror's file
 * is sparse and sealed against truncation. Its mappings grow by mremap(), which needs no
 * descriptor.
 *
 * A child maps its mirror during fork(), while it has its parent's privileges and no seccomp filter
 * of its own, but fills it only later.
 */
#include "debug/profile/mirror.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arena/os.h"
#include "base/options.h"
#include "debug/profile/tables.h"

/*
 * What a descendant allocates before it fills its mirror. A subshell, or a child that is about to
 * exec, then costs neither a copy of its parent's store nor a file.
 */
#define MIN_DESCENDANT_BYTES (1 * MIB)

struct mapping {
	char *start;
	size_t bytes;
	size_t item_count; /* that have been copied in this session */
};

/* In a page with MADV_WIPEONFORK, so that the child of a raw clone() has no mirror. */
static struct mirror {
	struct store_mirror *header;
	size_t remaining_bytes; /* of MIN_DESCENDANT_BYTES */
	u64 session;
	struct mapping tables[TABLE_COUNT]; /* the header is in the place of TABLE_SAMPLES */
} *mirror;

struct store_mirror *mirror_get_header(void)
{
	return mirror && !load_relaxed(&mirror->remaining_bytes) ? load_relaxed(&mirror->header) :
								   NULL;
}

static bool map_tables(int fd)
{
	for (enum store_table_id id = 0; id < TABLE_COUNT; id++) {
		size_t bytes = align_up(sizeof(struct store_mirror), page_bytes);
		char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				   (off_t)(getpid() * MIRROR_BYTES + id * MIRROR_TABLE_BYTES));

		if (start == MAP_FAILED)
			return false;
		os_advise(start, bytes, MADV_DONTFORK);
		mirror->tables[id] = (struct mapping){ start, bytes, 0 };
	}
	return true;
}

/* The mirror may hold the store of the program that this process was before an exec. */
static void init_header(struct store_mirror *header)
{
	store_release(&header->store.status.magic, 0);
	header->is_written = false;
	for (enum store_table_id id = 0; id < TABLE_COUNT; id++)
		for (size_t segment = 0; segment < STORE_SEGMENTS; segment++)
			header->store.tables[id].segments[segment] =
				id * MIRROR_TABLE_BYTES +
				store_get_first_index(segment) * store_get_item_bytes(id);
	mirror->remaining_bytes = options.first_pid == (u32)getpid() ? 0 : MIN_DESCENDANT_BYTES;
	mirror->header = header;
}

/* In another pid namespace, getpid() could select the mirror of another process. */
static bool is_in_pid_namespace_of_proc(void)
{
	char name[sizeof("2147483647")] = "";

	syscall(SYS_readlinkat, AT_FDCWD, "/proc/self", name, sizeof(name) - 1);
	return strtol(name, NULL, 10) == getpid();
}

/* The path is in /proc, where another process may have the watcher's pid by now. */
static int open_mirror_file(void)
{
	int fd = os_open(options.profile_mirror, O_RDWR | O_NONBLOCK);
	u64 first_pid = 0;

	if (fd < 0 || (syscall(SYS_fcntl, fd, F_GET_SEALS) == MIRROR_SEALS &&
		       syscall(SYS_pread64, fd, &first_pid, sizeof(first_pid), 0) > 0 &&
		       first_pid == options.first_pid && is_in_pid_namespace_of_proc()))
		return fd;
	os_close(fd);
	return -1;
}

/*
 * The mapping keeps the lock after @fd is closed, and a forked child inherits it. So the watcher
 * waits for a daemon whose parent exits before the child has run.
 */
static bool lock_mirror_file(int fd)
{
	return !syscall(SYS_fcntl, fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK }) &&
	       mmap(NULL, page_bytes, PROT_NONE, MAP_SHARED, fd, 0) != MAP_FAILED;
}

static void map_mirror(int fd)
{
	if (map_tables(fd))
		init_header((struct store_mirror *)mirror->tables[TABLE_SAMPLES].start);
}

void mirror_init(void)
{
	PRESERVE_ERRNO;
	int fd = options.profile_mirror ? open_mirror_file() : -1;
	struct mirror *page;

	if (fd < 0)
		return;
	page = os_map(page_bytes, page_bytes, 0, -1);
	if (page && os_advise(page, page_bytes, MADV_WIPEONFORK) && lock_mirror_file(fd)) {
		mirror = page;
		map_mirror(fd);
	}
	os_close(fd);
}

void mirror_reinit_child(void)
{
	PRESERVE_ERRNO;
	int fd;

	if (!mirror)
		return;
	/* An emulator may accept MADV_WIPEONFORK and ignore it. */
	*mirror = (struct mirror){};
	profile_store.status.rss = 0;
	fd = open_mirror_file();
	if (fd < 0)
		return;
	map_mirror(fd);
	os_close(fd);
}

static void begin_session(struct store_mirror *header)
{
	struct store_status *status = &profile_store.status;
	struct profile_store *copy = &header->store;

	store_release(&copy->status.magic, 0);
	for (enum store_table_id id = 0; id < TABLE_COUNT; id++) {
		store_relaxed(&copy->tables[id].count, 0);
		mirror->tables[id].item_count = 0;
	}
	copy->total = (struct heap_total){};
	memcpy(copy->status.process_name, status->process_name, STORE_NAME_BYTES);
	copy->status.layout = status->layout;
	copy->status.session = mirror->session = status->session;
	copy->status.start_ns = status->start_ns;
	copy->status.rss = offsetof(struct store_mirror, rss);
	status->rss = (uintptr_t)&header->rss;
	store_release(&copy->status.magic, status->magic);
}

static void copy_summary(struct profile_store *copy)
{
	const struct timeline *timeline = &profile_store.total.timeline;
	size_t first_point;

	copy->status.largest_interval_bytes = profile_store.status.largest_interval_bytes;
	copy->status.has_lost_samples = profile_store.status.has_lost_samples;
	memcpy(&copy->total, &profile_store.total, offsetof(struct heap_total, timeline));
	/* Only the last point changes, until the step doubles. */
	first_point = copy->total.timeline.shift == timeline->shift ?
			      sub_sat(min_size(copy->total.timeline.count, timeline->count), 1) :
			      0;
	memcpy(copy->total.timeline.bytes + first_point, timeline->bytes + first_point,
	       (timeline->count - first_point) * sizeof(u64));
	copy->total.timeline.count = timeline->count;
	copy->total.timeline.shift = timeline->shift;
}

static COLD bool grow_mapping(struct mapping *mapping, size_t min_bytes)
{
	size_t bytes = max_size(2 * mapping->bytes, align_up(min_bytes, page_bytes));
	char *start = bytes <= MIRROR_TABLE_BYTES ?
			      os_remap(mapping->start, mapping->bytes, bytes) :
			      NULL;

	if (start)
		*mapping = (struct mapping){ start, bytes, mapping->item_count };
	return start;
}

/* Returns false if the mapping of table @id cannot grow. */
static bool copy_new_items(struct profile_store *copy, enum store_table_id id)
{
	struct mapping *mapping = &mirror->tables[id];
	size_t count = profile_store.tables[id].count, item_bytes = store_get_item_bytes(id);

	if (mapping->item_count == count)
		return true;
	if (count * item_bytes > mapping->bytes && !grow_mapping(mapping, count * item_bytes))
		return false;
	for (size_t index = mapping->item_count, end; index < count; index = end) {
		end = min_size(store_get_first_index(store_get_segment(index) + 1), count);
		memcpy(mapping->start + index * item_bytes, table_get_item(id, index),
		       (end - index) * item_bytes);
	}
	mapping->item_count = count;
	store_release(&copy->tables[id].count, count);
	return true;
}

void mirror_update(u32 site_index, size_t allocated_bytes)
{
	struct store_mirror *header;

	if (mirror && mirror->remaining_bytes)
		store_relaxed(&mirror->remaining_bytes,
			      sub_sat(mirror->remaining_bytes, allocated_bytes));
	header = mirror_get_header();
	if (!header)
		return;
	if (unlikely(mirror->session != profile_store.status.session))
		begin_session(header);
	/* An item refers only to later tables, so those are copied first. */
	for (enum store_table_id id = TABLE_COUNT - 1; id > TABLE_SAMPLES; id--)
		if (unlikely(!copy_new_items(&header->store, id))) {
			/* The mirror stays valid, as of the previous sample. */
			header->store.status.has_lost_samples = true;
			store_relaxed(&mirror->header, NULL);
			return;
		}
	if (site_index != NO_ITEM)
		((struct store_site *)mirror->tables[TABLE_SITES].start)[site_index] =
			*(struct store_site *)table_get_item(TABLE_SITES, site_index);
	copy_summary(&header->store);
}
