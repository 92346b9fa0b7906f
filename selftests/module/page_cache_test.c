// SPDX-License-Identifier: MIT
/*
 * Reclaim in a cgroup that has 32 MiB of idle pages and 16 MiB of clean page cache. The cache is
 * read once, before the pages become idle, so the LRU would evict it first.
 */
#include "module/module.h"

#define IDLE_BYTES (32 * MIB)
#define CACHE_BYTES (16 * MIB)
#define REQUEST_BYTES (24 * MIB)
#define ATTEMPT_COUNT 5

struct reclaim_case {
	void (*mark_pages)(const struct fake_client *client, long first, long pages);
	/* Returns false if reclaim had the wrong result, the cache aside. */
	bool (*apply_pressure)(const struct fake_client *client);
	long min_cached_bytes;
};

/* Returns an untouched mapping of a sparse file of CACHE_BYTES that has been read. */
static void *create_page_cache()
{
	static char buffer[64 * KIB];
	char path[] = "/var/tmp/karena-cache-XXXXXX";
	int fd = mkstemp(path);
	void *start;

	CHECK(fd >= 0 && !unlink(path) && !ftruncate(fd, CACHE_BYTES));
	for (long offset = 0; offset < CACHE_BYTES; offset += sizeof(buffer))
		CHECK_OP(read(fd, buffer, sizeof(buffer)), ==, sizeof(buffer));
	start = mmap(nullptr, CACHE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	CHECK(start != MAP_FAILED);
	close(fd);
	return start;
}

static bool run_case(const struct reclaim_case *test)
{
	struct fake_client client = client_create(IDLE_BYTES, NEVER_MS);
	void *cache = create_page_cache();
	long cached_bytes;
	bool is_correct;

	test->mark_pages(&client, 0, client.pages);
	is_correct = test->apply_pressure(&client);
	cached_bytes = resident_pages(cache, CACHE_BYTES) * PAGE_BYTES;
	printf("# %ld KiB of cache and %ld KiB of idle pages remain\n", cached_bytes / KIB,
	       resident_pages(client.start, IDLE_BYTES) * PAGE_BYTES / KIB);
	fflush(stdout);
	return is_correct && cached_bytes >= test->min_cached_bytes;
}

/* If a trylock of the shrinker fails, reclaim does not wait for the worker, so this retries. */
static bool passes_in_cgroup(const struct reclaim_case *test)
{
	for (int attempt = 0; attempt < ATTEMPT_COUNT; attempt++) {
		pid_t child;
		int status;

		cgroup_create(0);
		child = fork_child();
		if (!child) {
			cgroup_enter();
			_exit(!run_case(test));
		}
		status = wait_for(child);
		cgroup_remove();
		if (!status)
			return true;
	}
	return false;
}

static bool grow_at_limit(const char *limit_file)
{
	cgroup_set_limit(limit_file, cgroup_bytes() + MIB);
	touch(map_base_pages(REQUEST_BYTES), REQUEST_BYTES);
	return !cgroup_read("memory.events", "oom");
}

static bool grow_at_memory_max(const struct fake_client *)
{
	return grow_at_limit("memory.max");
}

static bool grow_at_memory_high(const struct fake_client *)
{
	return grow_at_limit("memory.high");
}

static bool reclaim_in_one_write(const struct fake_client *)
{
	return cgroup_reclaim(REQUEST_BYTES);
}

static bool reclaim_until_usage_falls(const struct fake_client *)
{
	long target_bytes = cgroup_bytes() - REQUEST_BYTES;

	WAIT_UNTIL((cgroup_reclaim(MIB), cgroup_bytes() <= target_bytes));
	return true;
}

static bool reclaim_and_check_idle_pages(const struct fake_client *client)
{
	printf("# the write %s\n", cgroup_reclaim(REQUEST_BYTES) ? "succeeded" : "gave EAGAIN");
	return !resident_pages(client->start, IDLE_BYTES);
}

#define EXPECT_CASE(...) EXPECT_TRUE(passes_in_cgroup(&(struct reclaim_case){ __VA_ARGS__ }))

TEST(growth_at_memory_max_keeps_the_cache)
{
	SKIP_UNLESS_GUEST();
	EXPECT_CASE(client_mark_idle, grow_at_memory_max, CACHE_BYTES / 2);
	EXPECT_CASE(client_mark_lazy, grow_at_memory_max, CACHE_BYTES / 2);
}

TEST(growth_at_memory_high_keeps_the_cache)
{
	SKIP_UNLESS_GUEST();
	EXPECT_CASE(client_mark_idle, grow_at_memory_high, CACHE_BYTES / 2);
	EXPECT_CASE(client_mark_lazy, grow_at_memory_high, CACHE_BYTES / 2);
}

TEST(small_writes_to_memory_reclaim_keep_the_cache)
{
	SKIP_UNLESS_GUEST();
	EXPECT_CASE(client_mark_idle, reclaim_until_usage_falls, CACHE_BYTES / 2);
}

/* A kernel that ignores the shrinker's pages takes REQUEST_BYTES from the LRU, oldest first. */
TEST(one_write_to_memory_reclaim)
{
	SKIP_UNLESS_GUEST();
	if (kernel_counts_shrinker_pages()) {
		EXPECT_CASE(client_mark_idle, reclaim_in_one_write, CACHE_BYTES / 2);
		EXPECT_CASE(client_mark_lazy, reclaim_in_one_write, CACHE_BYTES / 2);
	} else {
		EXPECT_CASE(client_mark_idle, reclaim_and_check_idle_pages, 0);
		EXPECT_CASE(client_mark_lazy, reclaim_in_one_write, 0);
	}
}

TEST_HARNESS_MAIN
