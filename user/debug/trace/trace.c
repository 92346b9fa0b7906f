// SPDX-License-Identifier: MIT
/*
 * The lines are those of glibc's malloc/mtrace-impl.c; cli/trace.c lists them. Unlike glibc's, they
 * are in the order in which the calls took effect, they name functions that are not exported, and a
 * caller's address is within its call instruction.
 */
#include "debug/trace/trace.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "base/report.h"
#include "base/system.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/runtime/context.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/loader.h"
#include "debug/runtime/modes.h"
#include "debug/trace/mmap_log.h"

#define MAX_NAME_BYTES 1000
#define MAX_CALLER_BYTES (2 * MAX_NAME_BYTES + 64)
#define MAX_EVENT_BYTES 48

/* The task flags in /proc/PID/stat: their field's index after the command name, and one of them. */
#define STAT_FLAGS_INDEX 7
#define STAT_PREFIX_BYTES 256
#define PF_FORKNOEXEC 0x40

/* glibc exports it, and declares it in no installed header. */
void libc_freeres(void) __asm__("__libc_freeres");

enum trace_status {
	TRACE_CLOSED,
	TRACE_PENDING, /* in a forked child, which opens its file at its first event */
	TRACE_OPEN,
};

struct lock trace_lock;
static struct {
	enum trace_status status;
	bool may_have_orphaned_locks; /* an ancestor forked while it had threads */
	char base_path[PATH_MAX];
	struct mmap_log log;
	struct map callers; /* from a return address and its module to the formatted caller */
	char lines[2 * (MAX_CALLER_BYTES + MAX_EVENT_BYTES)];
} *state;

struct caller {
	uintptr_t return_address;
	char *text;
};

/* Formats a struct caller, as in "@ ./shop:(main+1a)[0x11b3] ". */
static void format_caller(void *argument)
{
	struct caller *caller = argument;
	char symbol[MAX_NAME_BYTES + 32] = "", *text = caller->text;
	struct source_location location;
	uintptr_t offset = symbolize_function(caller->return_address, &location);
	int end;

	if (location.function)
		(void)sprintf(symbol, "(%.*s+%lx)", MAX_NAME_BYTES, location.function, offset);
	end = sprintf(text, "@ %.*s%s%s", MAX_NAME_BYTES, location.module ? location.module : "",
		      location.module ? ":" : "", symbol);
	/*
	 * glibc's mtrace script splits at spaces, and passes the path to a shell: '?' matches
	 * there.
	 */
	for (int i = (int)strlen("@ "); i < end; i++) {
		bool in_path = i < end - (int)strlen(symbol);

		if ((u8)text[i] <= ' ' || (in_path && strchr("\"#$&'()*;<>[\\]`{|}~", text[i])))
			text[i] = '?';
	}
	(void)sprintf(text + end, "[%#lx] ", location.offset - 1);
}

static char *append_caller(char *cursor, const struct call_site *call)
{
	struct caller caller = { call->caller, cursor };
	struct dl_find_object module;
	char *text;
	u64 key;

	if (!module_find(call->caller - 1, &module))
		return cursor + sprintf(cursor, "@ [%#lx] ", call->caller - 1);
	key = call->caller ^ module_get_key(&module);
	text = (char *)map_get(&state->callers, key);
	if (text)
		return stpcpy(cursor, text);
	symbolizer_run(format_caller, &caller);
	text = internal_map_reserve(&state->callers) ?
		       internal_alloc(strlen(cursor) + 1, 1, false) :
		       NULL;
	if (text)
		map_put(&state->callers, key, (uintptr_t)strcpy(text, cursor));
	return cursor + strlen(cursor);
}

/* A faster sprintf(" %#lx"). Appends @zero_text if @number is 0. */
static char *append_number(char *cursor, u64 number, const char *zero_text)
{
	if (!number)
		return stpcpy(cursor, zero_text);
	cursor = stpcpy(cursor, " 0x");
	for (int shift = (int)align_down(highest_bit(number), 4); shift >= 0; shift -= 4)
		*cursor++ = "0123456789abcdef"[number >> shift & 0xf];
	return cursor;
}

static char *append_line(char *cursor, const struct call_site *call, char event_type,
			 const void *block, size_t bytes)
{
	cursor = append_caller(cursor, call);
	*cursor++ = event_type;
	cursor = append_number(cursor, (uintptr_t)block, " (nil)");
	if (event_type != '-' && event_type != '<')
		cursor = append_number(cursor, bytes, " 0");
	*cursor++ = '\n';
	return cursor;
}

static void close_file_locked(void)
{
	if (state->status == TRACE_OPEN) {
		mmap_log_finalize(&state->log);
		mmap_log_close(&state->log);
	}
	state->status = TRACE_CLOSED;
}

/* On an @error the trace stops, and the program continues. */
static void handle_error_locked(int error)
{
	if (!error)
		return;
	report_to(output_get_log_fd(), "cannot write %s: %s", state->log.path,
		  strerrordesc_np(error));
	close_file_locked();
}

static void write_text_locked(const char *text, const char *end)
{
	handle_error_locked(mmap_log_append(&state->log, text, end - text));
}

static int open_with_pid_locked(void)
{
	if (snprintf(state->log.path, PATH_MAX, "%s.%d", state->base_path, getpid()) >= PATH_MAX)
		return ENAMETOOLONG;
	return mmap_log_open(&state->log);
}

static void begin_file_locked(int error)
{
	static const char start[] = "= Start\n";

	handle_error_locked(error);
	if (error)
		return;
	state->status = TRACE_OPEN;
	write_text_locked(start, start + strlen(start));
}

static bool ensure_open_locked(void)
{
	if (unlikely(state->status == TRACE_PENDING))
		begin_file_locked(open_with_pid_locked());
	return state->status == TRACE_OPEN;
}

static void record_event(const struct call_site *call, char event_type, const void *block,
			 size_t bytes)
{
	lock_acquire(&trace_lock);
	if (ensure_open_locked())
		write_text_locked(state->lines,
				  append_line(state->lines, call, event_type, block, bytes));
	lock_release(&trace_lock);
}

void trace_record_alloc(void *block, size_t bytes, const struct call_site *call)
{
	record_event(call, '+', block, bytes);
}

void trace_record_free(void *block, const struct call_site *call)
{
	record_event(call, '-', block, 0);
}

void trace_begin_realloc(void)
{
	outer_lock_acquire(&trace_lock);
}

void trace_record_realloc(void *block, void *moved, size_t bytes, const struct call_site *call)
{
	if (ensure_open_locked()) {
		char *cursor =
			moved ? append_line(state->lines, call, '<', block, 0) : state->lines;

		write_text_locked(state->lines, append_line(cursor, call, moved ? '>' : '!',
							    moved ? moved : block, bytes));
	}
	outer_lock_release();
}

/* The link count of /proc/self/task is 2 plus the number of threads. */
static bool is_last_thread(void)
{
	struct stat threads;

	return single_threaded() || (!stat("/proc/self/task", &threads) && threads.st_nlink == 3);
}

/* libstdc++ allocates its exception pool at start-up, before a program can call mtrace(). */
static void free_runtime_blocks(void)
{
	bool was_in_runtime = debug_enter();
	void (*cxx_freeres)(void) = NULL;

	if (options.trace && loader.r_debug)
		cxx_freeres = dlsym(RTLD_DEFAULT, "_ZN9__gnu_cxx9__freeresEv");
	debug_leave(was_in_runtime);
	if (cxx_freeres)
		cxx_freeres();
	libc_freeres();
}

/*
 * Blocks of libc and libstdc++ would appear as leaks, so the last thread frees them. That acquires
 * locks of libc and the loader, which a fork can leave held by a thread that no longer exists.
 */
static void finalize_at_exit(int status, void *unused)
{
	(void)status;
	(void)unused;
	/*
	 * A signal handler called exit(), possibly with trace_lock held. The file is already valid.
	 */
	if (in_debug_runtime)
		return;
	if (mode_is_on(MODE_TRACE) && !state->may_have_orphaned_locks && is_last_thread())
		free_runtime_blocks();
	debug_enter();
	lock_acquire(&trace_lock);
	if (state->status == TRACE_OPEN)
		handle_error_locked(mmap_log_finalize(&state->log));
	lock_release(&trace_lock);
	debug_leave(false);
}

/* Whether the process has been forked and has not called exec since. Returns true if unknown. */
static bool is_forked_child(void)
{
	char text[STAT_PREFIX_BYTES];
	const char *field =
		os_read_text("/proc/self/stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;

	for (size_t i = 0; field && i < STAT_FLAGS_INDEX; i++)
		field = strchr(field + 1, ' ');
	return !field || strtoul(field, NULL, 10) & PF_FORKNOEXEC;
}

static bool init_state_locked(void)
{
	if (state)
		return true;
	state = internal_alloc(sizeof(*state), 1, true);
	if (!state) {
		report("cannot trace: out of memory");
		return false;
	}
	/* trace_reinit_child() has seen no earlier fork. */
	state->may_have_orphaned_locks = !single_threaded() && is_forked_child();
	return true;
}

static int open_file_locked(const char *base_path)
{
	char *path = state->log.path;
	const char *directory = *base_path != '/' && getcwd(path, PATH_MAX) ? path : "";
	int error;

	if (snprintf(state->base_path, PATH_MAX, "%s%s%s", directory, *directory ? "/" : "",
		     base_path) >= PATH_MAX)
		return ENAMETOOLONG;
	if (!options.trace)
		memcpy(path, state->base_path, PATH_MAX);
	else if (!output_get_path(state->base_path, path))
		return ENAMETOOLONG;
	error = mmap_log_open(&state->log);
	return error == EWOULDBLOCK ? open_with_pid_locked() : error;
}

bool trace_open(const char *base_path)
{
	bool is_first, is_active = false;

	lock_acquire(&trace_lock);
	is_first = !state;
	if (init_state_locked()) {
		if (state->status == TRACE_CLOSED)
			begin_file_locked(open_file_locked(base_path));
		is_active = state->status != TRACE_CLOSED;
	}
	lock_release(&trace_lock);
	if (is_first && state)
		on_exit(finalize_at_exit, NULL);
	return is_active;
}

void trace_close(void)
{
	static const char end[] = "= End\n";

	lock_acquire(&trace_lock);
	if (state->status == TRACE_OPEN)
		write_text_locked(end, end + strlen(end));
	close_file_locked();
	lock_release(&trace_lock);
}

void trace_reinit_child(void)
{
	if (!state)
		return;
	state->may_have_orphaned_locks |= !single_threaded();
	if (state->status != TRACE_OPEN)
		return;
	mmap_log_close(&state->log);
	state->status = TRACE_PENDING;
}
