// SPDX-License-Identifier: MIT
#include "cli/findings/supervisor.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/findings/findings_file.h"
#include "cli/library.h"
#include "cli/text.h"

/* How long to wait for descendants that outlive the program. A daemon never ends. */
#define ORPHAN_TIMEOUT_SECONDS 10

/* Job control acts on the whole process group, and so needs no forwarding. */
static sigset_t get_awaited_signals(void)
{
	sigset_t signals;

	sigfillset(&signals);
	sigdelset(&signals, SIGTSTP);
	sigdelset(&signals, SIGTTIN);
	sigdelset(&signals, SIGTTOU);
	return signals;
}

/*
 * The terminal signals the program itself, except that a hangup goes to the session leader alone.
 * A signal from the program was meant for its parent or its process group.
 */
static bool should_forward(const siginfo_t *info, pid_t program)
{
	if (info->si_code <= 0)
		return info->si_pid != program;
	return info->si_signo == SIGHUP && getsid(0) == getpid();
}

/* Returns the wait status of @program. Orphans that end meanwhile are reaped. */
static int wait_for_program(pid_t program, const sigset_t *signals)
{
	for (;;) {
		siginfo_t info;
		int status;

		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
			if (pid == program)
				return status;
		if (sigwaitinfo(signals, &info) > 0 && should_forward(&info, program))
			kill(program, info.si_signo);
	}
}

/* The timeout, or a request to terminate, ends the wait. */
static void wait_for_orphans(void)
{
	static const int awaited[] = { SIGCHLD, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(awaited); i++)
		sigaddset(&signals, awaited[i]);
	alarm(ORPHAN_TIMEOUT_SECONDS);
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
		int signal = pid ? SIGCHLD : sigwaitinfo(&signals, NULL);

		if (signal > 0 && signal != SIGCHLD)
			return warnx(
				"processes are still running; their later findings are not counted");
	}
}

/* The program has dumped core already, if it was to. */
[[noreturn]] static void exit_with_wait_status(int status)
{
	sigset_t signals;

	if (WIFEXITED(status))
		exit(WEXITSTATUS(status));
	prctl(PR_SET_DUMPABLE, 0);
	(void)signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	(void)raise(WTERMSIG(status));
	exit(128 + WTERMSIG(status));
}

/* A reader of the program's output must see its end when the program closes it. */
static void release_descriptors(int report_fd)
{
	if (dup2(report_fd, STDOUT_FILENO) < 0)
		close(STDOUT_FILENO);
	close(STDIN_FILENO);
	close_range(STDERR_FILENO + 1, ~0U, 0);
}

[[noreturn]] static void supervise(struct supervisor_config *config, pid_t program,
				   const sigset_t *signals)
{
	int status = wait_for_program(program, signals);
	size_t finding_count;
	FILE *file;

	wait_for_orphans();
	file = findings_file_take();
	finding_count = config->format ? config->format(file, &config->rules) :
					 findings_read(file, NULL, &config->rules);
	if (fflush(stdout) || ferror(stdout)) {
		warn("cannot write the report");
		_exit(finding_count && config->error_exitcode ? config->error_exitcode :
								EXIT_FAILURE);
	}
	if (finding_count && config->error_exitcode)
		exit(config->error_exitcode);
	exit_with_wait_status(status);
}

static int open_report(const struct supervisor_config *config)
{
	int fd;

	if (!config->format || !config->report_path)
		return STDERR_FILENO;
	fd = open(config->report_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot write %s", config->report_path);
	return fd;
}

void supervisor_fork(struct supervisor_config *config)
{
	sigset_t signals = get_awaited_signals(), old_mask;
	int report_fd = open_report(config);
	sighandler_t old_child_handler = signal(SIGCHLD, SIG_DFL);
	const char *findings_path;
	char *options;
	pid_t program;

	sigprocmask(SIG_BLOCK, &signals, &old_mask);
	findings_path = findings_file_create();
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	program = fork_child();
	if (program) {
		release_descriptors(report_fd);
		supervise(config, program, &signals);
	}
	(void)signal(SIGCHLD, old_child_handler);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	/* This also sets first_pid, to the child's. */
	library_add_path("findings", findings_path);
	options = format_text("error_exitcode=%d,text_reports=%d", config->error_exitcode,
			      !config->format);
	library_add_option(options);
	free(options);
}
