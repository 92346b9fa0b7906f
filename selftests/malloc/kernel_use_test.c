// SPDX-License-Identifier: MIT
/* Heap memory serves every use that the kernel has for ordinary private memory. */
#include <fcntl.h>
#include <liburing.h>
#include <link.h>
#include <linux/futex.h>
#include <malloc.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define MARK 0x5a

/* One page, at the start of a block of each kind. */
FIXTURE(page)
{
	char *start;
	size_t bytes;
};
FIXTURE_VARIANT(page)
{
	size_t bytes;
};
VARIANT_FOR_EACH_KIND(page);

FIXTURE_SETUP(page)
{
	self->bytes = getpagesize();
	self->start = pvalloc(variant->bytes);
	ASSERT_NE(NULL, self->start);
	memset(self->start, MARK, self->bytes);
}

FIXTURE_TEARDOWN(page)
{
	free(self->start);
}

TEST_F(page, direct_io)
{
	int fd = open("/proc/self/exe", O_RDONLY | O_DIRECT);

	if (fd < 0 && errno == EINVAL)
		SKIP(return, "this file system has no O_DIRECT");
	ASSERT_EQ((ssize_t)self->bytes, read(fd, self->start, self->bytes));
	EXPECT_EQ(0, memcmp(self->start, ELFMAG, SELFMAG));
}

static int complete(struct io_uring *ring)
{
	struct io_uring_cqe *completion;
	int result;

	CHECK_OP(io_uring_submit(ring), ==, 1);
	CHECK_OP(io_uring_wait_cqe(ring, &completion), ==, 0);
	result = completion->res;
	io_uring_cqe_seen(ring, completion);
	return result;
}

TEST_F(page, io_uring_fixed_buffer)
{
	struct iovec buffer = { self->start, self->bytes };
	int fd = memfd_create("data", 0);
	struct io_uring ring;
	int error = -io_uring_queue_init(2, &ring, 0);

	if (error == ENOSYS || error == EPERM)
		SKIP(return, "io_uring is not allowed here");
	ASSERT_EQ(0, error);
	ASSERT_EQ(0, io_uring_register_buffers(&ring, &buffer, 1));
	io_uring_prep_write_fixed(io_uring_get_sqe(&ring), fd, self->start, self->bytes, 0, 0);
	ASSERT_EQ((int)self->bytes, complete(&ring));

	/* The pinned page must still be the mapped one after its neighbours have gone. */
	exercise(1, 500);
	malloc_trim(0);
	memset(self->start, 0, self->bytes);
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), fd, self->start, self->bytes, 0, 0);
	ASSERT_EQ((int)self->bytes, complete(&ring));
	EXPECT_TRUE(is_filled(self->start, MARK, self->bytes));
	io_uring_queue_exit(&ring);
}

static void *wait_on_futex(void *word)
{
	CHECK(!syscall(SYS_futex, word, FUTEX_WAIT, *(int *)word, NULL));
	return NULL;
}

TEST_F(page, process_shared_futex)
{
	pthread_t waiter = start_thread(wait_on_futex, self->start);
	long woken;

	while (!(woken = syscall(SYS_futex, self->start, FUTEX_WAKE, 1)))
		usleep(1000);
	EXPECT_EQ(1, woken);
	join_thread(waiter);
}

static void write_to(void *address)
{
	touch(address, 1);
}

TEST_F(page, mprotect)
{
	struct outcome child;

	ASSERT_EQ(0, mprotect(self->start, self->bytes, PROT_READ));
	run_function(&child, write_to, self->start);
	EXPECT_EQ(SIGSEGV, child.signal);

	/* As a guard page: the allocator must keep out of it, and leave it protected. */
	ASSERT_EQ(0, mprotect(self->start, self->bytes, PROT_NONE));
	exercise(1, 2000);
	malloc_trim(0);
	run_function(&child, write_to, self->start);
	EXPECT_EQ(SIGSEGV, child.signal);
	ASSERT_EQ(0, mprotect(self->start, self->bytes, PROT_READ | PROT_WRITE));
	EXPECT_TRUE(is_filled(self->start, MARK, self->bytes));
}

/* Changing part of a huge block splits its mapping, which mremap then refuses to move. */
TEST_F(page, realloc_after_madvise_on_a_part)
{
	ASSERT_EQ(0, madvise(self->start, self->bytes, MADV_DONTDUMP));
	self->start = realloc(self->start, 3 * variant->bytes + self->bytes);
	ASSERT_NE(NULL, self->start);
	EXPECT_TRUE(is_filled(self->start, MARK, self->bytes));
}

TEST_F(page, debugger)
{
	int status;
	pid_t pid = fork();

	if (!pid) {
		CHECK(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		raise(SIGSTOP);
		_exit(self->start[0]);
	}
	ASSERT_EQ(pid, waitpid(pid, &status, 0));
	EXPECT_EQ(MARK, ptrace(PTRACE_PEEKDATA, pid, self->start, NULL) & 0xff);
	EXPECT_EQ(0, ptrace(PTRACE_POKEDATA, pid, self->start, (void *)0x0707070707070707));
	EXPECT_EQ(0, ptrace(PTRACE_DETACH, pid, NULL, NULL));
	EXPECT_EQ(7, wait_for(pid));
	EXPECT_EQ(MARK, self->start[0]);
}

/* Returns the byte that a core file holds for @address, or -1. */
static int byte_in_core(int core, uintptr_t address)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;
	unsigned char byte;

	CHECK(read(core, &header, sizeof(header)) == sizeof(header));
	CHECK(lseek(core, (off_t)header.e_phoff, SEEK_SET) > 0);
	for (int i = 0; i < header.e_phnum; i++) {
		CHECK(read(core, &segment, sizeof(segment)) == sizeof(segment));
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz &&
		    pread(core, &byte, 1, (off_t)(segment.p_offset + address - segment.p_vaddr)) ==
			    1)
			return byte;
	}
	return -1;
}

TEST_F(page, core_file)
{
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };
	char directory[] = "/tmp/karena-core-XXXXXX", name[256];
	struct stat file;
	pid_t pid;
	int core;

	if (strcmp(read_text("/proc/sys/kernel/core_pattern", name, sizeof(name)), "core\n") != 0 ||
	    setrlimit(RLIMIT_CORE, &unlimited))
		SKIP(return, "core files are forbidden or go elsewhere");
	ASSERT_NE(NULL, mkdtemp(directory));
	ASSERT_EQ(0, chdir(directory));
	pid = fork();
	if (!pid)
		abort();
	EXPECT_EQ(128 + SIGABRT, wait_for(pid));
	snprintf(name, sizeof(name), access("core", F_OK) ? "core.%d" : "core", pid);
	core = open(name, O_RDONLY);
	unlink(name);
	rmdir(directory);
	ASSERT_EQ(0, fstat(core, &file));
	EXPECT_EQ(MARK, byte_in_core(core, (uintptr_t)self->start));
	/* A reservation that was dumped whole would be gigabytes to a crash reporter's pipe. */
	EXPECT_LT(file.st_size, 256 * MIB);
}

TEST_HARNESS_MAIN
