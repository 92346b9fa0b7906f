// SPDX-License-Identifier: MIT
/*
 * A process to be profiled from outside, or through the public calls. It runs the steps on its
 * command line in order. A step is NAME or NAME=ARGUMENT.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <karena/heap.h>
#include <karena/karena.h>
#include <karena/mallocx.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/check.h"

#define OWN_FRAME __attribute__((noinline)) static
#define RECORD_BYTES 1000
#define ROW_BYTES 240
#define ROWS_PER_SURVIVOR 15
#define NOBODY 65534

static void *records, *survivors;

static size_t parse_number(const char *text)
{
	return strtoul(text, NULL, 10);
}

static void push_block(void **list, void *block)
{
	CHECK(block);
	*(void **)block = *list;
	*list = block;
}

static void free_list(void **list)
{
	for (void *next; *list; *list = next) {
		next = *(void **)*list;
		free(*list);
	}
}

OWN_FRAME void keep_record(void)
{
	push_block(&records, memset(malloc(RECORD_BYTES), 1, RECORD_BYTES));
}

OWN_FRAME void handle_request(void)
{
	void *buffers = NULL;

	for (size_t i = 0; i < 100; i++)
		push_block(&buffers, malloc(500));
	free_list(&buffers);
}

OWN_FRAME void open_connection(void)
{
	push_block(&survivors, malloc(ROW_BYTES));
}

static void keep_records(const char *count)
{
	for (size_t i = parse_number(count); i; i--)
		keep_record();
}

static void free_records(const char *)
{
	free_list(&records);
}

/* The first becomes a large block. */
static void resize_records(const char *)
{
	for (void **link = &records; *link; link = *link)
		CHECK((*link = realloc(*link, link == &records ? 100000 : 2 * RECORD_BYTES)));
}

/* Leaves one live block in each page of 4 KiB. */
static void fragment_heap(const char *count)
{
	void *rows = NULL;

	for (size_t i = 0; i < parse_number(count) * ROWS_PER_SURVIVOR; i++) {
		push_block(&rows, malloc(ROW_BYTES));
		if (i % ROWS_PER_SURVIVOR == 0)
			open_connection();
	}
	free_list(&rows);
}

static void print_line(const char *text)
{
	CHECK(write(STDOUT_FILENO, text, strlen(text)) >= 0 && write(STDOUT_FILENO, "\n", 1) == 1);
}

static void wait_for_line(const char *)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
		;
}

/* Until a line arrives. With an argument it also leaks. */
static void serve_requests(const char *leaks)
{
	while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 1) <= 0) {
		handle_request();
		if (*leaks)
			keep_record();
	}
	wait_for_line(NULL);
}

static void start_sampling(const char *bytes)
{
	CHECK(!karena_profile_start(parse_number(bytes)) && karena_profile_is_active());
}

static void stop_sampling(const char *)
{
	karena_profile_stop();
	CHECK(!karena_profile_is_active());
}

static void set_options(const char *text)
{
	CHECK(!karena_set(text));
}

static void write_profile(const char *path)
{
	if (karena_profile_write(*path ? path : NULL))
		print_line(strerrorname_np(errno));
}

static void set_prof_active(const char *value)
{
	bool is_active = parse_number(value), was_active = is_active;
	size_t bytes = sizeof(was_active);

	CHECK(!mallctl("prof.active", &was_active, &bytes, &is_active, sizeof(is_active)));
	CHECK(was_active != is_active && karena_profile_is_active() == is_active);
}

static void call_prof_dump(const char *path)
{
	CHECK(!mallctl("prof.dump", NULL, NULL, &path, sizeof(path)));
}

/* Replaces all blocks of one heap with @count new ones. */
static void use_explicit_heap(const char *count)
{
	static struct karena_heap *heap;
	static void *blocks;

	if (!heap)
		CHECK((heap = karena_heap_create(NULL)));
	for (void *next; blocks; blocks = next) {
		next = *(void **)blocks;
		karena_heap_free(heap, blocks);
	}
	for (size_t i = parse_number(count); i; i--)
		push_block(&blocks, karena_heap_alloc(heap, RECORD_BYTES));
}

static void expect_invalid_interval(const char *)
{
	CHECK(karena_profile_start((size_t)2 << 30) == -1 && errno == EINVAL);
	CHECK(!karena_profile_is_active());
}

/* Kills on any system call but those of malloc and of serve_requests(). */
static void enter_sandbox(const char *)
{
#define ALLOW(name)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mremap),
		ALLOW(mprotect),
		ALLOW(madvise),
		ALLOW(futex),
		ALLOW(read),
		ALLOW(write),
		ALLOW(ppoll),
		ALLOW(exit_group),
#ifdef SYS_poll
		ALLOW(poll),
#endif
		ALLOW(restart_syscall),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ sizeof(filter) / sizeof(*filter), filter }));
}

static void start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, function, argument));
}

static void *sleep_for_ever(void *)
{
	while (pause())
		;
	return NULL;
}

static void start_idle_thread(const char *)
{
	start_thread(sleep_for_ever, NULL);
}

static void *open_library(void *path)
{
	return dlopen(path, RTLD_NOW);
}

/* The library's constructor never returns, so the thread keeps the loader's lock. */
static void hold_loader_lock(const char *path)
{
	start_thread(open_library, (void *)path);
	while (access("constructing", F_OK))
		usleep(1000);
}

static void call_plugin(const char *path)
{
	void *library = open_library((void *)path), *(*allocate)(void);

	CHECK(library && (allocate = dlsym(library, "plugin_allocate")));
	push_block(&records, allocate());
	CHECK(!dlclose(library));
}

static void change_directory(const char *path)
{
	CHECK(!chdir(path));
}

static void become_nobody(const char *)
{
	CHECK(!setgid(NOBODY) && !setuid(NOBODY));
}

static void exit_on_signal(int)
{
	_exit(EXIT_FAILURE);
}

static void handle_all_signals(const char *)
{
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		CHECK(signal(number, exit_on_signal) != SIG_ERR);
}

/* Exits at the first signal, which it takes as daemons do. */
static void wait_for_signal(const char *method)
{
	struct signalfd_siginfo info;
	sigset_t signals;
	int number = 0;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	print_line("ready");
	if (!strcmp(method, "sigwait"))
		sigwait(&signals, &number);
	else if (read(signalfd(-1, &signals, 0), &info, sizeof(info)) == sizeof(info))
		number = (int)info.ssi_signo;
	exit(number == SIGTERM ? EXIT_SUCCESS : EXIT_FAILURE);
}

OWN_FRAME void allocate_in_handler(int)
{
	keep_record();
}

/* The variable array and the alignment make GCC describe the frame with expressions. */
OWN_FRAME void call_from_aligned_frame(size_t bytes)
{
	alignas(64) char aligned[64];
	char variable[bytes];

	__asm__ volatile("" : : "r"(aligned), "r"(variable) : "memory");
	CHECK(!raise(SIGUSR1));
}

static void allocate_below_odd_frames(const char *bytes)
{
	static char stack[1 << 16];

	CHECK(!sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL));
	CHECK(!sigaction(
		SIGUSR1,
		&(struct sigaction){ .sa_handler = allocate_in_handler, .sa_flags = SA_ONSTACK },
		NULL));
	call_from_aligned_frame(parse_number(bytes));
}

static void *churn_and_fork(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED)) {
		pid_t child;
		int status;

		for (size_t i = 0; i < 20; i++) {
			handle_request();
			free(realloc(malloc(100), 100000));
		}
		child = fork();
		if (!child) {
			handle_request();
			karena_profile_stop();
			_exit(karena_profile_start(0));
		}
		CHECK(waitpid(child, &status, 0) == child && !status);
	}
	return NULL;
}

static void toggle_among_threads(const char *count)
{
	pthread_t threads[3];
	bool stop = false;

	for (size_t i = 0; i < 3; i++)
		CHECK(!pthread_create(&threads[i], NULL, churn_and_fork, &stop));
	for (size_t i = 0; i < parse_number(count); i++) {
		CHECK(!karena_profile_start(i % 2 ? 1 : 4096));
		usleep(200);
		karena_profile_stop();
		if (i % 16 == 0)
			CHECK(!karena_profile_write("heap"));
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}

static void call_prof_reset(const char *)
{
	CHECK(!mallctl("prof.reset", NULL, NULL, NULL, 0));
}

/* The child runs the remaining steps. The parent prints the child's pid once that has ended. */
static void fork_and_wait(const char *)
{
	pid_t child = fork();

	if (!child)
		return;
	CHECK(waitpid(child, NULL, 0) == child);
	printf("%d\n", child);
	exit(EXIT_SUCCESS);
}

/* The child runs the remaining steps. The parent writes its pid to the file @path, and exits. */
static void become_daemon(const char *path)
{
	pid_t child = fork();

	if (!child)
		return;
	CHECK(dprintf(creat(path, 0600), "%d\n", child) > 0);
	_exit(EXIT_SUCCESS);
}

static void end_process(const char *method)
{
	if (!strcmp(method, "_exit"))
		_exit(EXIT_SUCCESS);
	if (!strcmp(method, "syscall"))
		syscall(SYS_exit_group, 0);
	CHECK(!raise((int)parse_number(method)));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(const char *argument);
	} steps[] = {
		{ "keep", keep_records },
		{ "free", free_records },
		{ "resize", resize_records },
		{ "fragment", fragment_heap },
		{ "print", print_line },
		{ "wait", wait_for_line },
		{ "serve", serve_requests },
		{ "start", start_sampling },
		{ "stop", stop_sampling },
		{ "set", set_options },
		{ "write", write_profile },
		{ "prof_active", set_prof_active },
		{ "prof_dump", call_prof_dump },
		{ "prof_reset", call_prof_reset },
		{ "heap", use_explicit_heap },
		{ "invalid_interval", expect_invalid_interval },
		{ "sandbox", enter_sandbox },
		{ "thread", start_idle_thread },
		{ "hold_loader", hold_loader_lock },
		{ "plugin", call_plugin },
		{ "chdir", change_directory },
		{ "nobody", become_nobody },
		{ "handlers", handle_all_signals },
		{ "signal", wait_for_signal },
		{ "odd_frames", allocate_below_odd_frames },
		{ "toggle", toggle_among_threads },
		{ "fork", fork_and_wait },
		{ "daemon", become_daemon },
		{ "end", end_process },
	};

	for (int i = 1; i < argc; i++) {
		size_t length = strcspn(argv[i], "="), index = 0;

		while (strlen(steps[index].name) != length ||
		       strncmp(steps[index].name, argv[i], length) != 0)
			CHECK(++index < sizeof(steps) / sizeof(*steps));
		steps[index].run(argv[i] + length + !!argv[i][length]);
	}
	return EXIT_SUCCESS;
}
