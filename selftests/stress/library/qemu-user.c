// SPDX-License-Identifier: MIT
/*
 * Compiled in front of each test program that runs under qemu-user. It hides the
 * emulator's own thread and its report of a fatal signal, and skips the tests that
 * qemu-user.skips lists. The library is built as for a real machine.
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/harness.h"

/* The path of the test program below selftests/. build.mk defines it, except for the linter. */
#ifndef TEST_SOURCE
#define TEST_SOURCE ""
#endif

#define QEMU_SKIPS "selftests/stress/library/qemu-user.skips"
#define QEMU_REPORT "qemu: uncaught target signal"
/* The emulator starts its thread first, so it is listed after ".", ".." and the leader. */
#define QEMU_THREAD_POSITION 4

/* The other ends of the linker's --wrap. */
int real_main(int argc, char **argv) __asm__("__real_main");
int main_with_skips(int argc, char **argv) __asm__("__wrap_main");
__typeof__(run_function) real_run_function __asm__("__real_run_function");
__typeof__(run_function) run_function_without_report __asm__("__wrap_run_function");

static bool is_task_directory(int fd)
{
	struct stat file, tasks;

	return !fstatat(fd, "", &file, AT_EMPTY_PATH) && !stat("/proc/self/task", &tasks) &&
	       file.st_dev == tasks.st_dev && file.st_ino == tasks.st_ino;
}

/* The emulator's thread takes no signal, so the collector would wait for it in vain. */
ssize_t getdents64(int fd, void *buffer, size_t length)
{
	ssize_t bytes = syscall(SYS_getdents64, fd, buffer, length);

	if (bytes <= 0 || !is_task_directory(fd))
		return bytes;
	for (char *at = buffer, *end = at + bytes, *next; at < end; at = next) {
		const struct dirent64 *entry = (const struct dirent64 *)at;

		next = at + entry->d_reclen;
		if (entry->d_off == QEMU_THREAD_POSITION) {
			memmove(at, next, end - next);
			return bytes - (next - at);
		}
	}
	return bytes;
}

/* The directory has a link from each thread. */
int fstat(int fd, struct stat *buf)
{
	if (fstatat(fd, "", buf, AT_EMPTY_PATH))
		return -1;
	buf->st_nlink -= is_task_directory(fd);
	return 0;
}

void run_function_without_report(struct outcome *outcome, void (*function)(void *), void *argument)
{
	char *report;

	real_run_function(outcome, function, argument);
	report = strstr(outcome->err, QEMU_REPORT);
	if (outcome->signal && report)
		*report = '\0';
}

/* The heading that a test of this program is listed under, or NULL. */
static const char *reason_to_skip(const char *test)
{
	static char list[16 * KIB];
	char *rest = read_text(QEMU_SKIPS, list, sizeof(list));
	const char *reason = NULL;
	char wanted[256], with_page[300];

	snprintf(wanted, sizeof(wanted), "\t%s %s", TEST_SOURCE, test);
	snprintf(with_page, sizeof(with_page), "%s %d", wanted, getpagesize());
	for (const char *line; (line = strsep(&rest, "\n"));) {
		if (line[0] != '\t')
			reason = line;
		else if (!strcmp(line, wanted) || !strcmp(line, with_page))
			return reason;
	}
	return NULL;
}

static void skip_listed(struct __test_metadata *_metadata,
			struct __fixture_variant_metadata *variant)
{
	(void)variant;
	SKIP(return, "%s", reason_to_skip(_metadata->name));
}

int main_with_skips(int argc, char **argv)
{
	for (struct __fixture_metadata *fixture = __fixture_list; fixture; fixture = fixture->next)
		for (struct __test_metadata *test = fixture->tests; test; test = test->next)
			if (reason_to_skip(test->name))
				test->fn = skip_listed;
	return real_main(argc, argv);
}
