// SPDX-License-Identifier: MIT
/* Each ioctl and mmap of the device: a valid request, then the same with one thing spoiled. */
#include "module/module.h"

#include <linux/userfaultfd.h>

#define PAGES 16L
#define JUNK 0xee
#define BAD_ADDRESS 8
#define BAD_POINTER ((void *)BAD_ADDRESS)

FIXTURE(device)
{
	int fd;
	struct fake_client client;
	struct karena_attach attach;
	struct karena_range ranges[2];
	struct karena_release release;
};

FIXTURE_SETUP(device)
{
	self->fd = device_open();
	self->client = client_create(PAGES * PAGE_BYTES, NEVER_MS);
	self->attach = (struct karena_attach){ (uintptr_t)map_table(sizeof(struct karena_root)),
					       KARENA_ABI_VERSION, 0 };
	self->ranges[0] =
		(struct karena_range){ (uintptr_t)client_get_page(&self->client, 1), PAGE_BYTES };
	self->ranges[1] = (struct karena_range){ (uintptr_t)client_get_page(&self->client, 4),
						 4 * PAGE_BYTES };
	self->release = (struct karena_release){ (uintptr_t)self->ranges, 2, 0 };
}

FIXTURE_TEARDOWN(device)
{
	close(self->fd);
}

static void *read_only_copy(const void *data, size_t bytes)
{
	void *copy = memcpy(map_table(bytes), data, bytes);

	CHECK(!mprotect(copy, bytes, PROT_READ));
	return copy;
}

static void *map_device(int fd, long pages, int protection, int flags, off_t offset)
{
	return mmap(NULL, pages * PAGE_BYTES, protection, flags, fd, offset);
}

static void *map_doorbell_of(int fd)
{
	return map_device(fd, 1, PROT_READ, MAP_SHARED, KARENA_OFFSET_ANCHOR);
}

TEST_F(device, version)
{
	struct karena_version version;

	memset(&version, JUNK, sizeof(version));
	ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_VERSION, &version));
	EXPECT_EQ(KARENA_ABI_VERSION, version.abi_version);
	EXPECT_EQ(0, version.reserved);
	EXPECT_EQ(KARENA_FEATURE_RECLAIM | KARENA_FEATURE_RESIDENT,
		  version.features & ~(KARENA_FEATURE_ARENA | KARENA_FEATURE_ARENA_NO_FILE));
}

TEST_F(device, bad_pointers_and_commands)
{
	EXPECT_ERRNO(EFAULT, ioctl(self->fd, KARENA_IOC_VERSION, BAD_POINTER));
	EXPECT_ERRNO(EFAULT, ioctl(self->fd, KARENA_IOC_ATTACH, BAD_POINTER));
	EXPECT_ERRNO(EFAULT, ioctl(self->fd, KARENA_IOC_RELEASE, BAD_POINTER));
	EXPECT_ERRNO(EFAULT, ioctl(self->fd, KARENA_IOC_STATS, BAD_POINTER));
	EXPECT_ERRNO(EFAULT, ioctl(self->fd, KARENA_IOC_TRIM, BAD_POINTER));
	EXPECT_ERRNO(ENOTTY, ioctl(self->fd, _IO(KARENA_IOC_MAGIC, 0), NULL));
}

#define EXPECT_ATTACH_REFUSED(error, field, value)                                 \
	do {                                                                       \
		struct karena_attach spoiled = self->attach;                       \
                                                                                   \
		spoiled.field = (value);                                           \
		EXPECT_ERRNO(error, ioctl(self->fd, KARENA_IOC_ATTACH, &spoiled)); \
		EXPECT_ERRNO(ENXIO, map_doorbell_of(self->fd));                    \
	} while (0)

TEST_F(device, attach)
{
	EXPECT_ATTACH_REFUSED(EPROTO, abi_version, KARENA_ABI_VERSION + 1);
	EXPECT_ATTACH_REFUSED(EINVAL, flags, 1);
	EXPECT_ATTACH_REFUSED(EINVAL, root, self->attach.root + 4);
	EXPECT_ATTACH_REFUSED(EFAULT, root, 0);
	EXPECT_ATTACH_REFUSED(EFAULT, root, BAD_ADDRESS);
	EXPECT_ATTACH_REFUSED(EFAULT, root, -PAGE_BYTES);
	ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_ATTACH, &self->attach));
	EXPECT_ERRNO(EBUSY, ioctl(self->fd, KARENA_IOC_ATTACH, &self->attach));
	EXPECT_NE(MAP_FAILED, map_doorbell_of(self->fd));
}

TEST_F(device, odd_mappings)
{
	const int fd = self->fd, both = PROT_READ | PROT_WRITE;
	long anchors = read_total("anchors");

	ASSERT_EQ(0, ioctl(fd, KARENA_IOC_ATTACH, &self->attach));
	EXPECT_ERRNO(EINVAL, map_device(fd, 1, both, MAP_SHARED, KARENA_OFFSET_ARENA));
	EXPECT_ERRNO(EINVAL, map_device(fd, 1, both, MAP_PRIVATE, PAGE_BYTES));
	EXPECT_ERRNO(EINVAL, map_device(fd, 1, both, MAP_PRIVATE, KARENA_OFFSET_RESIDENT));
	EXPECT_ERRNO(EINVAL, map_device(fd, 1, PROT_READ, MAP_PRIVATE, KARENA_OFFSET_ANCHOR));
	EXPECT_ERRNO(EINVAL, map_device(fd, 2, PROT_READ, MAP_SHARED, KARENA_OFFSET_ANCHOR));
	EXPECT_ERRNO(EACCES, map_device(fd, 1, both, MAP_SHARED, KARENA_OFFSET_ANCHOR));
	EXPECT_GE(anchors, read_total("anchors"));
}

TEST_F(device, a_doorbell_cannot_be_written_moved_or_duplicated)
{
	void *doorbell = (void *)self->client.doorbell, *elsewhere = map_table(PAGE_BYTES);

	EXPECT_ERRNO(EACCES, mprotect(doorbell, PAGE_BYTES, PROT_READ | PROT_WRITE));
	EXPECT_ERRNO(EINVAL, mremap(doorbell, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
				    elsewhere));
	EXPECT_ERRNO(EFAULT, mremap(doorbell, 0, PAGE_BYTES, MREMAP_MAYMOVE));
	EXPECT_ERRNO(EEXIST, map_doorbell(self->client.root));
	EXPECT_TRUE(is_filled(doorbell, 0, PAGE_BYTES));
	client_mark_idle(&self->client, 0, PAGES);
	EXPECT_EQ(PAGES * PAGE_BYTES, trim_process(0));
}

TEST_F(device, heaps_of_one_process_are_bounded)
{
	struct karena_root *roots = map_table(KARENA_MAX_HEAPS * sizeof(*roots));

	for (int i = 1; i < KARENA_MAX_HEAPS; i++)
		ASSERT_NE(MAP_FAILED, map_doorbell(&roots[i]));
	EXPECT_ERRNO(ENOSPC, map_doorbell(roots));
	client_destroy(&self->client);
	EXPECT_NE(MAP_FAILED, map_doorbell(roots));
}

TEST_F(device, release)
{
	long before = read_total("released_bytes");

	ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_RELEASE, &self->release));
	EXPECT_EQ(PAGES - 5, resident_pages(self->client.start, self->client.bytes));
	for (long page = 0; page < PAGES; page++) {
		bool released = page == 1 || (page >= 4 && page < 8);

		EXPECT_TRUE(client_is_filled(&self->client, page, 1, released ? 0 : FILL_BYTE));
	}
	EXPECT_LE(before + 5 * PAGE_BYTES, read_total("released_bytes"));

	/* Pages that hold no memory add nothing. */
	ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_RELEASE, &self->release));
	EXPECT_EQ(5 * PAGE_BYTES, get_row(getpid()).stats.released_bytes);
}

TEST_F(device, release_the_most_ranges_and_none)
{
	struct karena_range *ranges = map_table(KARENA_MAX_RANGES * sizeof(*ranges));
	struct karena_release release = { (uintptr_t)ranges, 0, 0 };

	ranges[KARENA_MAX_RANGES - 1] = self->ranges[0];
	EXPECT_EQ(0, ioctl(self->fd, KARENA_IOC_RELEASE, &release));
	EXPECT_TRUE(client_is_filled(&self->client, 0, PAGES, FILL_BYTE));
	release.count = KARENA_MAX_RANGES;
	EXPECT_EQ(0, ioctl(self->fd, KARENA_IOC_RELEASE, &release));
	EXPECT_TRUE(client_is_filled(&self->client, 1, 1, 0));
}

TEST_F(device, release_across_mappings)
{
	ASSERT_EQ(0, madvise(client_get_page(&self->client, 5), PAGE_BYTES, MADV_DONTDUMP));
	ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_RELEASE, &self->release));
	EXPECT_TRUE(client_is_filled(&self->client, 4, 4, 0));
	EXPECT_TRUE(client_is_filled(&self->client, 8, 1, FILL_BYTE));
}

/* What is spoiled comes after a valid range, which must stay as it was. */
#define EXPECT_RELEASE_REFUSED(error, field, value)                                       \
	do {                                                                              \
		__typeof__(self->field) valid = self->field;                              \
                                                                                          \
		self->field = (value);                                                    \
		EXPECT_ERRNO(error, ioctl(self->fd, KARENA_IOC_RELEASE, &self->release)); \
		EXPECT_TRUE(client_is_filled(&self->client, 0, PAGES, FILL_BYTE));        \
		self->field = valid;                                                      \
	} while (0)

TEST_F(device, release_bad_requests)
{
	EXPECT_RELEASE_REFUSED(EINVAL, release.flags, 1);
	EXPECT_RELEASE_REFUSED(E2BIG, release.count, KARENA_MAX_RANGES + 1);
	EXPECT_RELEASE_REFUSED(EFAULT, release.ranges, BAD_ADDRESS);
	EXPECT_RELEASE_REFUSED(EINVAL, ranges[1].start, self->ranges[1].start + 1);
	EXPECT_RELEASE_REFUSED(EINVAL, ranges[1].bytes, PAGE_BYTES + 1);
	EXPECT_RELEASE_REFUSED(EINVAL, ranges[1].bytes, -PAGE_BYTES);
	EXPECT_RELEASE_REFUSED(ENOMEM, ranges[1].start, 0);
	EXPECT_RELEASE_REFUSED(ENOMEM, ranges[1].start, 1ULL << 63);
}

static uintptr_t map_other(int protection, int flags, int fd)
{
	void *start = mmap(NULL, PAGES * PAGE_BYTES, protection, flags, fd, 0);

	CHECK(start != MAP_FAILED);
	return (uintptr_t)start;
}

static uintptr_t map_with_hole(void)
{
	char *start = map_table(PAGES * PAGE_BYTES);

	CHECK(!munmap(start + PAGE_BYTES, PAGE_BYTES));
	return (uintptr_t)start;
}

static uintptr_t map_under_userfaultfd(void)
{
	const int both = PROT_READ | PROT_WRITE;
	uintptr_t start = map_other(both, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	struct uffdio_register range = { { start, PAGES * PAGE_BYTES },
					 UFFDIO_REGISTER_MODE_MISSING,
					 0 };
	struct uffdio_api api = { .api = UFFD_API };
	int fd = (int)syscall(SYS_userfaultfd, 0);

	CHECK(fd >= 0 && !ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &range));
	return start;
}

TEST_F(device, release_unfit_memory)
{
	const int both = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	int file = open("/proc/self/exe", O_RDONLY);

	EXPECT_RELEASE_REFUSED(ENOMEM, ranges[1].start, map_with_hole());
	EXPECT_RELEASE_REFUSED(EPERM, ranges[1].start, map_other(PROT_READ, anonymous, -1));
	EXPECT_RELEASE_REFUSED(EPERM, ranges[1].start, map_other(both, anonymous | MAP_LOCKED, -1));
	EXPECT_RELEASE_REFUSED(EPERM, ranges[1].start,
			       map_other(both, MAP_SHARED | MAP_ANONYMOUS, -1));
	EXPECT_RELEASE_REFUSED(EPERM, ranges[1].start, map_other(both, MAP_PRIVATE, file));
	EXPECT_RELEASE_REFUSED(EPERM, ranges[1].start, map_under_userfaultfd());
	EXPECT_RELEASE_REFUSED(EPERM, ranges[1].start, (uintptr_t)self->client.doorbell);
}

TEST_F(device, release_leaves_a_forked_relative_alone)
{
	pid_t child = fork_child();

	if (!child)
		_exit(ioctl(self->fd, KARENA_IOC_RELEASE, &self->release) ||
		      !client_is_filled(&self->client, 4, 4, 0));
	EXPECT_EQ(0, wait_for(child));
	EXPECT_TRUE(client_is_filled(&self->client, 0, PAGES, FILL_BYTE));
}

TEST_F(device, stats)
{
	struct karena_heap_stats stats;

	self->client.state->ledgers[0][0].live_bytes = 3000;
	self->client.state->ledgers[1][0].live_bytes = -1000;
	self->client.root->released_bytes = 7;
	client_mark_idle(&self->client, 0, 4);
	ASSERT_EQ(4 * PAGE_BYTES, trim_process(0));

	memset(&stats, JUNK, sizeof(stats));
	ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_STATS, &stats));
	EXPECT_EQ(1, stats.arenas);
	EXPECT_EQ(PAGES * PAGE_BYTES, stats.mapped_bytes);
	EXPECT_EQ(2000, stats.live_bytes);
	EXPECT_EQ((PAGES - 4) * PAGE_BYTES - 2000, stats.free_bytes);
	EXPECT_EQ(4 * PAGE_BYTES + 7, stats.released_bytes);
	EXPECT_GT(MIB, labs((long)stats.resident_bytes - rss_bytes()));
	EXPECT_GE(stats.peak_bytes, stats.resident_bytes);
	EXPECT_TRUE(is_filled(stats.reserved, 0, sizeof(stats.reserved)));
}

/* Attaches a copy of @client's control block that ends after @count ledgers, before a hole. */
static void attach_with_ledgers(struct fake_client *client, uint32_t count)
{
	size_t header_bytes = offsetof(struct karena_root, ledgers);
	char *hole = (char *)map_table(2 * PAGE_BYTES) + PAGE_BYTES;
	struct karena_root *root = (void *)(hole - header_bytes - count * sizeof(__u64));

	CHECK(!munmap((void *)client->doorbell, PAGE_BYTES) &&
	      !mprotect(hole, PAGE_BYTES, PROT_NONE));
	memcpy(root, client->root, header_bytes);
	root->ledger_count = count;
	for (uint32_t i = 0; i < count; i++)
		root->ledgers[i] = (uintptr_t)client->state->ledgers[0];
	client->root = root;
	client_attach(client);
}

/* The control block of release 0.1.0 has 64. */
TEST_F(device, stats_sum_64_ledgers_or_the_maximum)
{
	static const uint32_t counts[] = { 64, KARENA_MAX_LEDGERS };
	struct karena_heap_stats stats;

	self->client.state->ledgers[0][0].live_bytes = 10;
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		attach_with_ledgers(&self->client, counts[i]);
		ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_STATS, &stats));
		EXPECT_EQ(10 * counts[i], stats.live_bytes);
		self->client.root->ledger_count = UINT32_MAX;
		ASSERT_EQ(0, ioctl(self->fd, KARENA_IOC_STATS, &stats));
		EXPECT_EQ(10 * counts[i], stats.live_bytes);
	}
}

TEST_F(device, stats_and_trim_need_a_heap)
{
	struct karena_heap_stats stats;

	client_destroy(&self->client);
	memset(&stats, JUNK, sizeof(stats));
	EXPECT_ERRNO(ENOENT, ioctl(self->fd, KARENA_IOC_STATS, &stats));
	EXPECT_TRUE(is_filled(&stats, JUNK, sizeof(stats)));
	EXPECT_ERRNO(ENOENT, trim_process(0));
}

TEST_F(device, trim)
{
	struct karena_trim flagged = { .flags = 1 }, valid = { 0 };

	client_mark_idle(&self->client, 2, 3);
	EXPECT_ERRNO(EINVAL, ioctl(self->fd, KARENA_IOC_TRIM, &flagged));
	EXPECT_ERRNO(EFAULT,
		     ioctl(self->fd, KARENA_IOC_TRIM, read_only_copy(&valid, sizeof(valid))));
	EXPECT_ERRNO(EINVAL, trim_process(-1));
	EXPECT_ERRNO(ESRCH, trim_process(INT32_MAX));
	EXPECT_TRUE(client_is_filled(&self->client, 0, PAGES, FILL_BYTE));

	EXPECT_EQ(3 * PAGE_BYTES, trim_process(getpid()));
	EXPECT_EQ(3, client_count_pages(&self->client, KARENA_PAGE_ABSENT));
	EXPECT_EQ(PAGES - 3, resident_pages(self->client.start, self->client.bytes));
	EXPECT_EQ(0, trim_process(0));
}

/* Exits with the pages that @user could trim from @pid, or with 100 plus the errno. */
static int trim_as(uid_t user, pid_t pid)
{
	pid_t child = fork_child();
	long bytes;

	if (child)
		return wait_for(child);
	switch_user(user);
	bytes = trim_process(pid);
	_exit(bytes < 0 ? 100 + errno : (int)(bytes / PAGE_BYTES));
}

TEST_F(device, trim_is_for_the_owner_and_root)
{
	pid_t alices = fork_child();

	if (!alices) {
		switch_user(ALICE);
		for (long pages = 1;; pages++) {
			client_fill(&self->client, 0, pages);
			client_mark_idle(&self->client, 0, pages);
			stop_self();
		}
	}
	wait_for_stop(alices);
	EXPECT_EQ(100 + EPERM, trim_as(BOB, alices));
	EXPECT_EQ(100 + EPERM, trim_as(ALICE, getpid()));
	EXPECT_EQ(1, trim_as(ALICE, alices));
	kill(alices, SIGCONT);
	wait_for_stop(alices);
	EXPECT_EQ(2, trim_as(0, alices));
	end_child(alices);
}

TEST_HARNESS_MAIN
