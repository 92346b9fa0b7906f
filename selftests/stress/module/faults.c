// SPDX-License-Identifier: MIT
/*
 * Makes each allocation and each copy of every operation fail once, by /proc/self/fail-nth. The
 * operation must succeed or give a clean error, and a heap must still work afterwards.
 */
#include "module/module.h"

#include <limits.h>
#include <sys/rseq.h>

#define BYTES (4 * PAGE_BYTES)
#define RSEQ_BYTES 32 /* as glibc registers it */
#define ANY_CALLER "0"
#define MODULE_CALLER "0xffffffffa0000000" /* x86-64 puts modules above the kernel */

static int fail_nth_fd;
static int device_fd;
static struct fake_client client;

static void configure(const char *injector, const char *key, const char *value)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/kernel/debug/%s/%s", injector, key);
	write_text(path, value);
}

/*
 * The kernel sends SIGSEGV if it cannot update the rseq area on the way back to user mode. After a
 * fork that update breaks copy-on-write: with rseq registered, the injector's last failure is in
 * do_wp_page() under __rseq_handle_slowpath(), with no frame of the module.
 */
static void unregister_rseq(void)
{
	CHECK(!syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset, RSEQ_BYTES,
		       RSEQ_FLAG_UNREGISTER, RSEQ_SIG));
}

/* Only calls with a return address at or above @lowest_caller fail. */
static void allow_failures(const char *lowest_caller)
{
	static const char *const injectors[] = { "failslab", "fail_page_alloc", "fail_usercopy" };

	for (size_t i = 0; i < ARRAY_SIZE(injectors); i++) {
		configure(injectors[i], "verbose", "0");
		configure(injectors[i], "stacktrace-depth", "32");
		configure(injectors[i], "require-start", lowest_caller);
	}
	configure("failslab", "ignore-gfp-wait", "N");
	configure("fail_page_alloc", "ignore-gfp-wait", "N");
	configure("fail_page_alloc", "ignore-gfp-highmem", "N");
	configure("fail_page_alloc", "min-order", "0");
	fail_nth_fd = open("/proc/thread-self/fail-nth", O_RDWR);
	CHECK(fail_nth_fd >= 0);
}

static void fail_nth(int nth)
{
	char text[16];
	int length = snprintf(text, sizeof(text), "%d", nth);

	CHECK(pwrite(fail_nth_fd, text, length, 0) == length);
}

/* Returns whether the failure came before this call, which may meet it itself. */
static bool stop_failing(void)
{
	char text[16] = "";
	bool happened = pread(fail_nth_fd, text, sizeof(text) - 1, 0) > 0 && text[0] == '0';

	while (pwrite(fail_nth_fd, "0", 1, 0) != 1)
		;
	return happened;
}

/* @operation gives 0 or an errno. @tidy, if there is one, is told which. */
static void fail_each(int (*operation)(void), void (*tidy)(int error))
{
	int nth = 0, errors = 0, error;
	bool happened;

	do {
		fail_nth(++nth);
		error = operation();
		happened = stop_failing();
		if (error && error != ENOMEM && error != EFAULT && error != EAGAIN)
			check_failed(__FILE__, __LINE__, "failure %d gave errno %d", nth, error);
		errors += !!error;
		if (tidy)
			tidy(error);
	} while (happened);
	CHECK_OP(error, ==, 0);
	CHECK_OP(nth, >, 1);
	printf("# %d failures, %d of them seen by the caller\n", nth - 1, errors);
}

FIXTURE(failing){};

FIXTURE_SETUP(failing)
{
	unregister_rseq();
	allow_failures(ANY_CALLER);
	device_fd = device_open();
	client = client_create(BYTES, SOON_MS);
}

FIXTURE_TEARDOWN(failing)
{
	client_fill(&client, 0, client.pages);
	client_mark_idle(&client, 0, client.pages);
	WAIT_UNTIL(!resident_pages(client.start, client.bytes));
}

static int error_of(long result)
{
	return result == -1 ? errno : 0;
}

static int map_each_kind(void)
{
	static struct karena_root root;
	const struct karena_attach attach = { (uintptr_t)&root, KARENA_ABI_VERSION, 0 };
	const struct {
		long bytes;
		int flags;
		off_t offset;
	} kinds[] = { { BYTES, MAP_PRIVATE, KARENA_OFFSET_ARENA },
		      { PAGE_BYTES, MAP_SHARED, KARENA_OFFSET_ANCHOR },
		      { BYTES, MAP_SHARED, KARENA_OFFSET_RESIDENT } };
	int fd = open(KARENA_DEVICE, O_RDONLY);
	int error = fd < 0 ? errno : error_of(ioctl(fd, KARENA_IOC_ATTACH, &attach));

	for (size_t i = 0; i < ARRAY_SIZE(kinds) && !error; i++) {
		char *start =
			mmap(NULL, kinds[i].bytes, PROT_READ, kinds[i].flags, fd, kinds[i].offset);

		error = error_of((long)start);
		if (error)
			break;
		CHECK(!*(volatile char *)start);
		while (munmap(start, kinds[i].bytes))
			;
	}
	close(fd);
	return error;
}

static void expect_one_client(int error __attribute__((unused)))
{
	WAIT_UNTIL(read_total("anchors") == 1);
	CHECK_OP(read_number("/proc/self/status", "VmPin"), ==, 0);
}

TEST_F(failing, open_attach_map_and_ring)
{
	fail_each(map_each_kind, expect_one_client);
}

static int call_each_ioctl(void)
{
	struct karena_range range = { (uintptr_t)client.start, PAGE_BYTES };
	struct karena_release release = { (uintptr_t)&range, 1, 0 };
	struct karena_heap_stats stats;
	struct karena_version version;
	struct karena_trim request = { 0 };

	return error_of(ioctl(device_fd, KARENA_IOC_VERSION, &version)	       ?:
				ioctl(device_fd, KARENA_IOC_RELEASE, &release) ?:
				ioctl(device_fd, KARENA_IOC_STATS, &stats)     ?:
				ioctl(device_fd, KARENA_IOC_TRIM, &request));
}

TEST_F(failing, ioctls)
{
	fail_each(call_each_ioctl, NULL);
}

static int read_each_file(void)
{
	static const char *const paths[] = { PROC_STATS, PROC_HEAPS, PROC_CLASSES };
	char text[1024];
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(paths) && !error; i++) {
		int fd = open(paths[i], O_RDONLY);

		error = fd < 0 ? errno : error_of(read(fd, text, sizeof(text)));
		close(fd);
	}
	return error;
}

TEST_F(failing, proc_files)
{
	fail_each(read_each_file, NULL);
}

/* The parent has idle pages, so that the worker meets the child however its making ends. */
static int fork_awake(void)
{
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (!child)
		_exit(0);
	return error_of(child);
}

static void reap(int error)
{
	if (!error)
		CHECK(wait(NULL) > 0);
	client_mark_idle(&client, 0, client.pages);
	expect_one_client(error);
}

TEST_F(failing, fork)
{
	fail_each(fork_awake, reap);
}

static void unload(int error)
{
	if (!error)
		WAIT_UNTIL(!module_unload());
	CHECK(access(KARENA_DEVICE, F_OK) && access("/proc/karena", F_OK));
}

TEST(loading)
{
	/* The loader's own allocations are many, and not ours to answer for. */
	allow_failures(MODULE_CALLER);
	unload(0);
	fail_each(module_load, unload);
	ASSERT_EQ(0, module_load());
}

TEST_HARNESS_MAIN
