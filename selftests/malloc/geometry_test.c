// SPDX-License-Identifier: MIT
/*
 * Larger pages and a 39-bit address space, as some arm64 kernels have. This program
 * stands in for such a kernel: it replaces the libc calls that the library makes,
 * places every mapping itself, and insists on the alignment that the kernel would.
 */
#include <malloc.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define PAGE_VARIABLE "TEST_PAGE_BYTES"
#define LOWEST_ADDRESS ((uintptr_t)1 << 36)
#define ADDRESS_LIMIT ((uintptr_t)1 << 39)

unsigned long __getauxval(unsigned long type);

extern char **__libc_stack_end; /* argc, then argv and the environment, each ended by null */

/*
 * 0 outside a scenario, where the calls below change nothing. The library starts
 * before libc does, when getenv() does not work yet.
 */
static size_t fake_page_bytes(void)
{
	char **item = __libc_stack_end + (uintptr_t)*__libc_stack_end + 2;

	for (; *item; item++)
		if (!strncmp(*item, PAGE_VARIABLE "=", strlen(PAGE_VARIABLE "=")))
			return strtoul(strchr(*item, '=') + 1, NULL, 10);
	return 0;
}

unsigned long getauxval(unsigned long type)
{
	return type == AT_PAGESZ && fake_page_bytes() ? fake_page_bytes() : __getauxval(type);
}

static size_t whole_pages(const void *start, size_t bytes)
{
	size_t page = fake_page_bytes();

	if (!page)
		return bytes;
	CHECK_OP((uintptr_t)start % page, ==, 0);
	return (bytes + page - 1) / page * page;
}

/* Addresses are never reused, and an odd page between mappings keeps them from being aligned. */
static void *place(size_t bytes)
{
	static atomic_uintptr_t next = LOWEST_ADDRESS;
	uintptr_t start;

	if (bytes > ADDRESS_LIMIT - next) {
		errno = ENOMEM;
		return MAP_FAILED;
	}
	start = atomic_fetch_add(&next, bytes + fake_page_bytes());
	return (void *)start;
}

void *mmap(void *start, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	bytes = whole_pages(start, bytes);
	if (fake_page_bytes() && !(flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))) {
		start = place(bytes);
		flags |= MAP_FIXED_NOREPLACE;
	}
	return start == MAP_FAILED ?
		       start :
		       (void *)syscall(SYS_mmap, start, bytes, protection, flags, fd, offset);
}

void *mremap(void *start, size_t bytes, size_t new_bytes, int flags, ...)
{
	void *target = NULL;
	va_list args;

	va_start(args, flags);
	if (flags & MREMAP_FIXED)
		target = va_arg(args, void *);
	va_end(args);
	bytes = whole_pages(start, bytes);
	new_bytes = whole_pages(target, new_bytes);
	if (fake_page_bytes() && new_bytes > bytes && !target) {
		/* What follows a mapping may be promised to another, so none grows in place. */
		errno = ENOMEM;
		target = flags & MREMAP_MAYMOVE ? place(new_bytes) : MAP_FAILED;
		flags |= MREMAP_FIXED;
	}
	return target == MAP_FAILED ?
		       target :
		       (void *)syscall(SYS_mremap, start, bytes, new_bytes, flags, target);
}

int munmap(void *start, size_t bytes)
{
	return (int)syscall(SYS_munmap, start, whole_pages(start, bytes));
}

int mprotect(void *start, size_t bytes, int protection)
{
	return (int)syscall(SYS_mprotect, start, whole_pages(start, bytes), protection);
}

/* Rounding up, as the kernel does, destroys live data if the library counts in smaller pages. */
int madvise(void *start, size_t bytes, int advice)
{
	return (int)syscall(SYS_madvise, start, whole_pages(start, bytes), advice);
}

static void *exercise_on_a_thread(void *unused)
{
	exercise(2, 5000);
	return unused;
}

static void check_survivors_of_a_trim(void)
{
	struct blocks blocks = blocks_make(100000);
	struct rng rng = { 1 };
	long before = rss_bytes();

	blocks_fill_mixed(&blocks, &rng, 32 * MIB);
	for (size_t i = 0; i < blocks.count; i++)
		if (i % 1000)
			free(blocks.items[i]);
	malloc_trim(0);
	CHECK_OP(rss_bytes() - before, <, 8 * MIB);
	for (size_t i = 0; i < blocks.count; i += 1000)
		CHECK_OP(*(char *)blocks.items[i], ==, 1);
}

SCENARIO(run_on_the_fake_kernel)
{
	size_t page = fake_page_bytes();
	pthread_t thread = start_thread(exercise_on_a_thread, NULL);
	void *huge = malloc(HUGE_BYTES);

	exercise(1, 5000);
	join_thread(thread);
	huge = realloc(touch(huge, MIB), 3 * HUGE_BYTES + 1);
	CHECK(huge && (uintptr_t)huge < ADDRESS_LIMIT && *(char *)huge == 1);
	free(huge);
	for (int i = 0; i < 4; i++) {
		CHECK(is_aligned(valloc(1), page));
		CHECK_OP(malloc_usable_size(pvalloc(1)), >=, page);
		CHECK_OP(malloc(1), <, ADDRESS_LIMIT);
	}
	CHECK(!malloc(ADDRESS_LIMIT) && errno == ENOMEM);
	check_survivors_of_a_trim();
}

static void exec_with_pages(void *argument)
{
	int page_bytes = *(int *)argument;
	char text[16];

	snprintf(text, sizeof(text), "%d", page_bytes);
	CHECK(!setenv(PAGE_VARIABLE, text, 1));
	/* The module counts in the real kernel's pages. */
	exec_scenario("run_on_the_fake_kernel",
		      page_bytes == getpagesize() ? NULL : "backend=mmap");
}

TEST(pages_of_every_size_in_39_bits)
{
	struct outcome child;

	for (int page_bytes = getpagesize(); page_bytes <= 64 * KIB; page_bytes *= 4) {
		run_function(&child, exec_with_pages, &page_bytes);
		EXPECT_EQ(0, child.status)
		TH_LOG("pages of %d: signal %d, stderr: %s", page_bytes, child.signal, child.err);
	}
}

TEST_HARNESS_MAIN
