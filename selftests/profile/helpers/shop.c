// SPDX-License-Identifier: MIT
/*
 * A program whose heap is known, for the profiler and the tracer to be checked against.
 * Each function that allocates has one job, named on the command line.
 */
#include <errno.h>
#include <fcntl.h>
#include <mcheck.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline)) static
#define THREADS 4
#define MIB ((size_t)1 << 20)

static size_t scale = 1;

/* A list, so that holding the blocks takes no other memory. */
static void *push(void *list, void *block)
{
	*(void **)block = list;
	return block;
}

static void free_all(void *list)
{
	for (void *next; list; list = next) {
		next = *(void **)list;
		free(list);
	}
}

/* 48,000 bytes that stay. */
OWN_FRAME void *load_catalogue(void)
{
	void *list = NULL;

	for (size_t i = 0; i < 100 * scale; i++)
		list = push(list, calloc(1, 480));
	return list;
}

/* 96,000 bytes that are live at the peak. */
OWN_FRAME void *take_orders(void)
{
	void *list = NULL;

	for (size_t i = 0; i < 50 * scale; i++)
		list = push(list, aligned_alloc(64, 1920));
	return list;
}

/* 25,600 and 76,800 bytes in turn, with a period that a careless sampler would lock on to. */
OWN_FRAME void print_label(void)
{
	free(malloc(256));
}

OWN_FRAME void print_invoice(void)
{
	free(realloc(malloc(256), 512));
}

static void *print_all(void *unused)
{
	for (size_t i = 0; i < 100 * scale; i++) {
		print_label();
		print_invoice();
	}
	return unused;
}

static void *catalogue;

static void day(void)
{
	catalogue = load_catalogue();
	free_all(take_orders());
	print_all(NULL);
}

static void in_threads(void *(*work)(void *argument), size_t rounds)
{
	pthread_t threads[THREADS];

	while (rounds--) {
		for (size_t i = 0; i < THREADS; i++)
			pthread_create(&threads[i], NULL, work, NULL);
		for (size_t i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
}

static void threads(void)
{
	in_threads(print_all, 1);
}

static void *one_label(void *unused)
{
	print_label();
	return unused;
}

/* Each thread allocates far less than an interval. */
static void short_threads(void)
{
	for (size_t i = 0; i < 16 * scale; i++)
		print_invoice();
	in_threads(one_label, scale);
}

OWN_FRAME void *in_child(void)
{
	return push(NULL, malloc(3 * MIB));
}

static void family(void)
{
	catalogue = load_catalogue();
	if (!fork()) {
		free_all(catalogue);
		exit(!in_child());
	}
	wait(NULL);
	if (!fork())
		_exit(execl("/proc/self/exe", "shop", "day", NULL));
	wait(NULL);
}

static void *fork_often(void *unused)
{
	for (int i = 0; i < 10; i++) {
		pid_t child = fork();

		print_all(NULL);
		if (!child)
			_exit(0);
		waitpid(child, NULL, 0);
	}
	return unused;
}

static void forks(void)
{
	in_threads(fork_often, 1);
}

/* Stays until its input ends. */
static void server(void)
{
	char byte;

	catalogue = load_catalogue();
	close(open("ready", O_CREAT | O_WRONLY, 0600));
	while (read(STDIN_FILENO, &byte, 1) > 0)
		;
	free_all(catalogue);
}

static void crash(void)
{
	day();
	raise(SIGKILL);
}

/* Goes on until it is killed. */
static void endless(void)
{
	day();
	close(open("ready", O_CREAT | O_WRONLY, 0600));
	for (;;)
		print_all(NULL);
}

/* Two blocks outlive a failed realloc, and one of them stays. */
static void failed_realloc(void)
{
	volatile size_t too_much = SIZE_MAX / 2;
	void *block = malloc(100);

	catalogue = malloc(MIB);
	if (realloc(catalogue, too_much) || realloc(block, too_much))
		abort();
	free(block);
}

/* As a daemon does. Nothing else may write to its files. */
static void daemonize(void)
{
	int fd;

	print_all(NULL);
	closefrom(STDERR_FILENO + 1);
	fd = open("private", O_CREAT | O_WRONLY, 0600);
	for (int other = fd + 1; other < 300; other++)
		dup2(fd, other);
	if (chdir("/"))
		abort();
	day();
}

static void every_call(void)
{
	volatile size_t too_much = SIZE_MAX / 2;
	void *early = malloc(1), *block;

	mtrace();
	free(early);
	block = realloc(NULL, 0x10);
	block = realloc(block, 0x100000);
	if (malloc(too_much) || realloc(block, too_much) || errno != ENOMEM)
		abort();
	free(malloc(0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
	free(NULL);
	catalogue = realloc(block, 0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
	catalogue = calloc(3, 0x100); /* the leak */
	muntrace();
	print_label();
}

static void tidy(void)
{
	mtrace();
	print_label();
	puts("this gives stdout a buffer");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} jobs[] = {
		{ "day", day },
		{ "threads", threads },
		{ "short_threads", short_threads },
		{ "family", family },
		{ "forks", forks },
		{ "server", server },
		{ "crash", crash },
		{ "endless", endless },
		{ "failed_realloc", failed_realloc },
		{ "daemonize", daemonize },
		{ "every_call", every_call },
		{ "tidy", tidy },
	};

	if (argc > 2)
		scale = strtoul(argv[2], NULL, 10);
	for (size_t i = 0; argc > 1 && i < sizeof(jobs) / sizeof(*jobs); i++)
		if (!strcmp(argv[1], jobs[i].name)) {
			jobs[i].run();
			return 0;
		}
	return 2;
}
