// SPDX-License-Identifier: MIT
#include "debug/leak/leak.h"

#include "debug/backtrace/libraries.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/leak/report.h"
#include "debug/runtime/output.h"
#include "mark/world.h"

#define CLEARED_STACK_BYTES (8 * KIB)

struct leak_check {
	struct leak_scan scan;
	int fd;
	bool is_requested; /* by `karena dump`, and not run at exit */
};

static void report_and_release(void *context)
{
	struct leak_check *check = context;

	if (check->scan.error)
		leak_report_error(check->fd, check->scan.error);
	else
		leak_report_sites(check->fd, &check->scan, check->is_requested);
	leak_scan_release(&check->scan);
}

/* Otherwise the uninitialized parts of the scan's frames would contain stale pointers. */
static NOINLINE void clear_stack(void)
{
	volatile uintptr_t words[CLEARED_STACK_BYTES / sizeof(uintptr_t)];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = 0;
}

/*
 * Holding symbolizer_lock keeps other threads off the stack of symbolizer_run(), which is not a
 * root. fork acquires it after world_lock, so this must not wait for world_lock while holding it.
 */
static bool try_scan_at_exit(struct leak_scan *scan)
{
	bool has_run;

	lock_acquire(&symbolizer_lock);
	has_run = leak_try_scan(scan);
	lock_release(&symbolizer_lock);
	return has_run;
}

/* Scans outside symbolizer_run(), so that the unused part of this thread's stack is known. */
static NOINLINE void scan_and_report_at_exit(void)
{
	struct leak_check check = { .fd = output_get_log_fd() };

	while (!try_scan_at_exit(&check.scan))
		world_sleep_ms(1);
	symbolizer_run(report_and_release, &check);
}

/* Until are_libraries_initialized is set, the program has allocated nothing. */
void leak_check_at_exit(void)
{
	if (!are_libraries_initialized)
		return;
	clear_stack();
	scan_and_report_at_exit();
	/* Prevents a tail call, so that the scan runs on the cleared part of the stack. */
	compiler_barrier();
}

bool leak_check_on_request(int fd)
{
	struct leak_check check = { .fd = fd, .is_requested = true };

	if (are_libraries_initialized && !leak_try_scan(&check.scan))
		check.scan.error = LEAK_ERROR_BUSY;
	report_and_release(&check);
	return !check.scan.error;
}
