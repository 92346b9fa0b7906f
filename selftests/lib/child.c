// SPDX-License-Identifier: MIT
/* Child processes and threads. Output goes to memory files, so a talkative child never blocks. */
#include "lib/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/check.h"

#define SCENARIO_VARIABLE "TEST_SCENARIO"
#define SIGNAL_STATUS 128

static void collect(int fd, char *text)
{
	ssize_t bytes = pread(fd, text, OUTPUT_BYTES - 1, 0);

	CHECK(bytes >= 0);
	text[bytes] = '\0';
	close(fd);
}

void run_function(struct outcome *outcome, void (*function)(void *), void *argument)
{
	int out = memfd_create("stdout", MFD_CLOEXEC);
	int err = memfd_create("stderr", MFD_CLOEXEC);
	int status;
	pid_t pid;

	CHECK(out >= 0 && err >= 0);
	fflush(NULL);
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		struct rlimit no_core = { 0, 0 };

		CHECK(!setrlimit(RLIMIT_CORE, &no_core));
		CHECK(dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0);
		function(argument);
		fflush(NULL);
		_exit(0);
	}
	CHECK(waitpid(pid, &status, 0) == pid);
	outcome->status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
	outcome->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	collect(out, outcome->out);
	collect(err, outcome->err);
}

struct program {
	const char *const *argv;
	const char *const *env;
};

static void exec_program(void *argument)
{
	const struct program *program = argument;

	for (const char *const *item = program->env; item && *item; item++)
		CHECK(!putenv((char *)*item));
	execvp(program->argv[0], (char *const *)program->argv);
	check_failed(__FILE__, __LINE__, "cannot run %s", program->argv[0]);
}

void run_program(struct outcome *outcome, const char *const argv[], const char *const env[])
{
	struct program program = { argv, env };

	run_function(outcome, exec_program, &program);
}

void scenario_enter(const char *name, void (*function)(void))
{
	const char *expected = getenv(SCENARIO_VARIABLE);

	if (!expected || strcmp(expected, name) != 0)
		return;
	unsetenv(SCENARIO_VARIABLE);
	function();
	exit(0);
}

void exec_scenario(const char *name, const char *options)
{
	const char *inherited = getenv("KARENA_OPTIONS");
	char *joined;

	if (options) {
		CHECK(asprintf(&joined, "%s,%s", inherited ? inherited : "", options) > 0);
		CHECK(!setenv("KARENA_OPTIONS", joined, 1));
	}
	CHECK(!setenv(SCENARIO_VARIABLE, name, 1));
	/* Should no scenario have that name, the harness refuses the flag and fails. */
	execl("/proc/self/exe", name, "-?", NULL);
	check_failed(__FILE__, __LINE__, "cannot run scenario %s", name);
}

struct scenario {
	const char *name;
	const char *options;
};

static void start_scenario(void *argument)
{
	const struct scenario *scenario = argument;

	exec_scenario(scenario->name, scenario->options);
}

void run_scenario(struct outcome *outcome, const char *name, const char *options)
{
	struct scenario scenario = { name, options };

	run_function(outcome, start_scenario, &scenario);
}

int wait_for(pid_t pid)
{
	int status;

	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS + WTERMSIG(status);
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	CHECK_OP(pthread_create(&thread, NULL, function, argument), ==, 0);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;

	CHECK_OP(pthread_join(thread, &result), ==, 0);
	return result;
}
