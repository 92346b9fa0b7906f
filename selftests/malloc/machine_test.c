// SPDX-License-Identifier: MIT
/* Settings of the whole machine, on both backends. Only a guest's are ever changed. */
#include "lib/harness.h"
#include "malloc/blocks.h"

#define VM "/proc/sys/vm/"
#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage/enabled"
#define COMMIT_ROOM_BYTES (256 * MIB)

FIXTURE(machine)
{
	char overcommit[16], ratio[16], huge_pages[64];
};
FIXTURE_VARIANT(machine)
{
	const char *options;
};
FIXTURE_VARIANT_ADD(machine, device){ "backend=device" };
FIXTURE_VARIANT_ADD(machine, mmap){ "backend=mmap" };

FIXTURE_SETUP(machine)
{
	if (!in_guest())
		SKIP(return, "changes settings of the whole machine");
	read_text(VM "overcommit_memory", self->overcommit, sizeof(self->overcommit));
	read_text(VM "overcommit_ratio", self->ratio, sizeof(self->ratio));
	read_text(HUGE_PAGES, self->huge_pages, sizeof(self->huge_pages));
	*strchrnul(self->huge_pages, ']') = '\0';
}

/* In the parent, so that it happens even if the test crashes. */
FIXTURE_TEARDOWN_PARENT(machine)
{
	write_text(VM "overcommit_memory", self->overcommit);
	write_text(VM "overcommit_ratio", self->ratio);
	write_text(HUGE_PAGES, strchr(self->huge_pages, '[') + 1);
}

SCENARIO(fill_commit_limit)
{
	static const size_t sizes[] = { 32 * KIB, MIB, 40 * MIB, LARGE_BYTES };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		fprintf(stderr, "blocks of %zu: ", sizes[i]);
		CHECK_OP(exhaust(sizes[i], 2 * COMMIT_ROOM_BYTES), >=, COMMIT_ROOM_BYTES * 3 / 4);
	}
}

TEST_F(machine, strict_overcommit)
{
	char limit_kib[32];

	snprintf(limit_kib, sizeof(limit_kib), "%ld",
		 read_number("/proc/meminfo", "Committed_AS") + COMMIT_ROOM_BYTES / KIB);
	write_text(VM "overcommit_kbytes", limit_kib);
	write_text(VM "overcommit_memory", "2");
	EXPECT_SCENARIO(fill_commit_limit, variant->options);
}

SCENARIO(start_many_threads)
{
	CHECK_OP(rss_bytes_with_200_threads(), <, 16 * MIB);
}

TEST_F(machine, two_hundred_threads_with_huge_pages_always)
{
	write_text(HUGE_PAGES, "always");
	EXPECT_SCENARIO(start_many_threads, variant->options);
}

static long huge_page_bytes_in_a_dense_heap(void)
{
	struct blocks blocks = blocks_make(50000);

	blocks_fill(&blocks, KIB, 32 * MIB);
	return read_number("/proc/self/smaps_rollup", "AnonHugePages") * KIB;
}

/* How many it gets depends on how fast they fault, but the library always tries the first. */
SCENARIO(get_huge_pages)
{
	CHECK_OP(huge_page_bytes_in_a_dense_heap(), >=, 2 * MIB);
}

SCENARIO(get_no_huge_pages)
{
	CHECK_OP(huge_page_bytes_in_a_dense_heap(), ==, 0);
}

TEST_F(machine, a_dense_heap_gets_huge_pages_unless_told_not_to)
{
	char options[64];

	write_text(HUGE_PAGES, "madvise");
	EXPECT_SCENARIO(get_huge_pages, variant->options);
	write_text(HUGE_PAGES, "always");
	snprintf(options, sizeof(options), "%s,huge_pages=0", variant->options);
	EXPECT_SCENARIO(get_no_huge_pages, options);
}

TEST_HARNESS_MAIN
