/* SPDX-License-Identifier: MIT */
/* Runs code in another process or thread, and tells how a process ended and what it wrote. */
#ifndef SELFTESTS_LIB_CHILD_H
#define SELFTESTS_LIB_CHILD_H

#include <pthread.h>
#include <sys/types.h>

#define OUTPUT_BYTES 16384

struct outcome {
	int status; /* the exit status, or -1 after a signal */
	int signal; /* the fatal signal, or 0 */
	char out[OUTPUT_BYTES]; /* the start of standard output, as a string */
	char err[OUTPUT_BYTES]; /* likewise for standard error */
};

/* Calls @function in a forked child, which leaves no core file and exits with 0 on return. */
void run_function(struct outcome *outcome, void (*function)(void *), void *argument);

/* Runs a program from PATH. @env is null, or a null-ended list of NAME=value to add. */
void run_program(struct outcome *outcome, const char *const argv[], const char *const env[]);

/*
 * SCENARIO(name) { ... } defines a function that run_scenario() calls in a new
 * execution of this program, for what depends on start-up or on the environment.
 * To debug one, run the program with TEST_SCENARIO=name.
 */
#define SCENARIO(name)                                              \
	static void scenario_##name(void);                          \
	__attribute__((constructor)) static void enter_##name(void) \
	{                                                           \
		scenario_enter(#name, scenario_##name);             \
	}                                                           \
	static void scenario_##name(void)

void scenario_enter(const char *name, void (*function)(void));

/* @options, if not null, are appended to the KARENA_OPTIONS that the suite runs under. */
void run_scenario(struct outcome *outcome, const char *name, const char *options);

/* Replaces this process with a scenario, after the caller has set limits or the like. */
__attribute__((noreturn)) void exec_scenario(const char *name, const char *options);

/* Waits for a child and returns its exit status, or 128 plus its fatal signal. */
int wait_for(pid_t pid);

pthread_t start_thread(void *(*function)(void *), void *argument);
void *join_thread(pthread_t thread);

#endif /* SELFTESTS_LIB_CHILD_H */
