// SPDX-License-Identifier: MIT
/* Programs that depend on signals, descriptors and fork, as the debug modes must leave them. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <link.h>
#include <mcheck.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cases.h"

/* Above the profiler's longest interval, so that each such block has its backtrace captured. */
#define SAMPLED_BYTES (1 << 20)
/* glibc's SIGCANCEL, which is also its SIGTIMER. */
#define INTERNAL_SIGNAL 32
#define TICK_COUNT 20
#define MAX_CHECKED_FD 1024
#define EXIT_HANDLED 42

static sem_t started;
static sigjmp_buf recovery;
static const char *argument;

static NOINLINE void allocate_and_free(void)
{
	free(hide_pointer(malloc(SAMPLED_BYTES)));
}

static void wait_for_post(void)
{
	while (sem_wait(&started))
		;
}

static void post_tick(union sigval)
{
	sem_post(&started);
}

static void timer_thread(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD,
				  .sigev_notify_function = post_tick };
	struct timespec period = { .tv_nsec = 1000000 };
	timer_t timer;

	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	CHECK(!timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL));
	for (int i = 0; i < TICK_COUNT; i++)
		wait_for_post();
	/* Threads are still starting, which would make the checks at exit nondeterministic. */
	_exit(EXIT_SUCCESS);
}

/* The pending signal kills the process if it is unblocked even for a moment. */
static void signal_mask(void)
{
	uint64_t mask = 3ULL << (INTERNAL_SIGNAL - 1) | 1ULL << (SIGBUS - 1), seen_mask;

	CHECK(!syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask)));
	CHECK(!syscall(SYS_tgkill, getpid(), gettid(), INTERNAL_SIGNAL));
	errno = EDOM;
	allocate_and_free();
	CHECK(errno == EDOM);
	CHECK(!syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &seen_mask, sizeof(mask)));
	CHECK(seen_mask == mask);
}

static void list_descriptors(void)
{
	allocate_and_free();
	for (int fd = 0; fd < MAX_CHECKED_FD; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("%d ", fd);
}

/* The process's first allocation is within dlopen(). */
static void loader_error(void)
{
	CHECK(!dlopen("/nonexistent/library.so", RTLD_NOW));
	allocate_and_free();
	CHECK(dlerror());
}

static NOINLINE void leak_block(void)
{
	for (int i = 0; i < 100; i++)
		hide_pointer(malloc(10));
}

static void close_stderr(void)
{
	(void)fclose(stderr);
}

static void close_stderr_at_exit(void)
{
	CHECK(!atexit(close_stderr));
	leak_block();
}

static int hold_loader_lock(struct dl_phdr_info *, size_t, void *is_released)
{
	sem_post(&started);
	while (sem_wait(is_released))
		;
	return 1;
}

static void *iterate_modules(void *is_released)
{
	dl_iterate_phdr(hold_loader_lock, is_released);
	return NULL;
}

/* Loads a gconv module, which libc unloads when it frees its own blocks. */
static void open_converter(void)
{
	static volatile iconv_t converter;

	converter = iconv_open("ISO-8859-2", "UTF-8");
	if (converter != (iconv_t)-1)
		iconv_close(converter);
}

static void run_child_under_loader_lock(void (*run_child)(void))
{
	sem_t is_released;
	pthread_t thread;
	int status;

	open_converter();
	sem_init(&is_released, 0, 0);
	CHECK(!pthread_create(&thread, NULL, iterate_modules, &is_released));
	wait_for_post();
	if (!fork()) {
		run_child();
		exit(EXIT_SUCCESS);
	}
	CHECK(wait(&status) > 0 && !status);
	sem_post(&is_released);
	pthread_join(thread, NULL);
}

static void fork_under_loader_lock(void)
{
	run_child_under_loader_lock(leak_block);
}

static void trace_allocation(void)
{
	mtrace();
	allocate_and_free();
}

static void mtrace_under_loader_lock(void)
{
	run_child_under_loader_lock(trace_allocation);
}

static void exit_in_mcheck_handler(enum mcheck_status status)
{
	exit(status == MCHECK_TAIL ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void check_overflow(void)
{
	char *block;

	CHECK(!mcheck(exit_in_mcheck_handler));
	block = hide_pointer(malloc(32));
	block[32] = 0;
	free(hide_pointer(block));
	exit(EXIT_FAILURE);
}

static void mcheck_under_loader_lock(void)
{
	run_child_under_loader_lock(check_overflow);
}

static void exit_in_handler(int)
{
	_exit(EXIT_HANDLED);
}

static NOINLINE void read_past_end(void)
{
	(void)((volatile char *)hide_pointer(malloc(32)))[32];
}

static void overflow_under_sigaction(void)
{
	static char stack[16384];

	CHECK(!sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL));
	CHECK(!sigaction(
		SIGSEGV,
		&(struct sigaction){ .sa_handler = exit_in_handler, .sa_flags = SA_ONSTACK },
		NULL));
	read_past_end();
}

static void overflow_under_signal(void)
{
	CHECK(signal(SIGSEGV, exit_in_handler) == SIG_DFL);
	read_past_end();
}

/* sigset() is deprecated, so it is declared under another name. */
sighandler_t set_disposition(int signal, sighandler_t handler) __asm__("sigset");

static void overflow_under_system_v_calls(void)
{
	struct sigaction action;

	CHECK(sysv_signal(SIGSEGV, SIG_IGN) == SIG_DFL && !sigaction(SIGSEGV, NULL, &action));
	CHECK(action.sa_flags & SA_NODEFER && action.sa_flags & SA_RESETHAND);
	CHECK(set_disposition(SIGSEGV, SIG_HOLD) == SIG_IGN);
	CHECK(set_disposition(SIGSEGV, exit_in_handler) == SIG_HOLD);
	CHECK(set_disposition(SIGKILL, exit_in_handler) == SIG_ERR && errno == EINVAL);
	read_past_end();
}

static void pattern_pointer_under_handler(void)
{
	CHECK(signal(SIGSEGV, exit_in_handler) == SIG_DFL);
	**(volatile char **)hide_pointer(malloc(32)) = 1;
}

static void unprotect_page(int, siginfo_t *info, void *)
{
	sigset_t mask;

	CHECK(!sigprocmask(SIG_BLOCK, NULL, &mask) && sigismember(&mask, SIGUSR1));
	CHECK(!mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE));
}

static void jump_to_recovery(int)
{
	siglongjmp(recovery, 1);
}

/* As a runtime does for safepoints and null checks. Python resets handlers in a vfork() child. */
static void handle_own_faults(void)
{
	volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sigaction action = { .sa_sigaction = unprotect_page, .sa_flags = SA_SIGINFO }, old;

	sigaddset(&action.sa_mask, SIGUSR1);
	CHECK(!sigaction(SIGSEGV, &action, &old) && old.sa_handler == SIG_DFL);
	/* NOLINTBEGIN(clang-analyzer-unix.Vfork,bugprone-unsafe-functions) */
	if (!vfork()) {
		(void)signal(SIGSEGV, SIG_DFL);
		_exit(EXIT_SUCCESS);
	}
	/* NOLINTEND(clang-analyzer-unix.Vfork,bugprone-unsafe-functions) */
	*page = 1;
	action = (struct sigaction){ .sa_handler = jump_to_recovery, .sa_flags = SA_RESETHAND };
	CHECK(!sigaction(SIGSEGV, &action, &old) && old.sa_sigaction == unprotect_page);
	CHECK((old.sa_flags & (SA_SIGINFO | SA_ONSTACK)) == SA_SIGINFO);
	if (!sigsetjmp(recovery, 1))
		CHECK(*(volatile char *)hide_pointer(NULL) && false);
	CHECK(signal(SIGSEGV, SIG_IGN) == SIG_DFL && !raise(SIGSEGV));
}

static NOINLINE void allocate_after_truncation(void)
{
	for (int i = 0; i < 1000; i++)
		free(hide_pointer(malloc(0x777)));
}

/* @argument is the trace. */
static void truncate_trace(void)
{
	sigset_t all_signals;

	sigfillset(&all_signals);
	CHECK(signal(SIGBUS, exit_in_handler) == SIG_DFL);
	CHECK(!sigprocmask(SIG_BLOCK, &all_signals, NULL));
	for (int i = 0; i < 1000; i++)
		free(hide_pointer(malloc(1)));
	CHECK(!truncate(argument, 0));
	allocate_after_truncation();
}

int main(int, char **argv)
{
	static const struct helper_case cases[] = {
		CASE(timer_thread),
		CASE(signal_mask),
		CASE(list_descriptors),
		CASE(loader_error),
		CASE(close_stderr_at_exit),
		CASE(fork_under_loader_lock),
		CASE(mtrace_under_loader_lock),
		CASE(mcheck_under_loader_lock),
		CASE(overflow_under_sigaction),
		CASE(overflow_under_signal),
		CASE(overflow_under_system_v_calls),
		CASE(pattern_pointer_under_handler),
		CASE(handle_own_faults),
		CASE(truncate_trace),
		{},
	};

	argument = argv[1] ? argv[2] : NULL;
	sem_init(&started, 0, 0);
	return run_case(cases, argv[1]);
}
