// SPDX-License-Identifier: MIT
/*
 * A name can double with each few bytes of its symbol, and the demanglers can be neither bounded
 * nor interrupted. So they run in a child with a timer, which writes one name for each mangled
 * symbol, in order. libiberty demangles Rust. C++ goes to libstdc++, which is as new as the
 * compiler, where a distribution's libiberty can be years older.
 */
#include "cli/report/demangle.h"

#include <dlfcn.h>
#include <err.h>
#include <libiberty/demangle.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/text.h"

/* The child's CPU time, which bounds its memory too: far more than ordinary symbols take. */
#define MIN_TIMEOUT_US 250000
#define US_PER_SYMBOL_BYTE 1
#define MAX_TIMEOUT_US 10000000
#define US_PER_SECOND 1000000

#define RUST_HASH_PREFIX "::h"
#define RUST_HASH_DIGITS 16

typedef char *cxx_demangler(const char *symbol, char *buffer, size_t *bytes, int *status);

bool has_mangling_prefix(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

/*
 * A legacy Rust symbol is also a valid C++ symbol. A profiler that demangled it as one has left
 * its escapes and its hash: "shop::Cart$LT$T$GT$::add::ha8aeeabe7a569c26".
 */
static bool is_rust_demangled_as_cxx(const char *symbol)
{
	size_t bytes = strlen(symbol), suffix_bytes = strlen(RUST_HASH_PREFIX) + RUST_HASH_DIGITS;

	return bytes > suffix_bytes &&
	       !strncmp(symbol + bytes - suffix_bytes, RUST_HASH_PREFIX,
			strlen(RUST_HASH_PREFIX)) &&
	       strspn(symbol + bytes - RUST_HASH_DIGITS, "0123456789abcdef") == RUST_HASH_DIGITS;
}

static bool is_mangled(const char *symbol)
{
	return has_mangling_prefix(symbol) || is_rust_demangled_as_cxx(symbol);
}

/* Turns "a::bc" back into "_ZN1a2bcE", for the caller to free. */
static char *mangle_nested_name(const char *name)
{
	char *symbol = NULL;
	size_t symbol_bytes;
	FILE *out = allocated(open_memstream(&symbol, &symbol_bytes));

	fputs("_ZN", out);
	while (*name) {
		int bytes = (int)strcspn(name, ":");

		fprintf(out, "%d%.*s", bytes, bytes, name);
		name += bytes;
		name += strspn(name, ":");
	}
	fputc('E', out);
	fclose(out);
	return allocated(symbol);
}

/* Returns null if @symbol is invalid. */
static char *demangle_symbol(const char *symbol, cxx_demangler *demangle_cxx)
{
	char *name, *restored;

	if (has_mangling_prefix(symbol)) {
		name = rust_demangle(symbol, DMGL_NO_OPTS);
		return name || !demangle_cxx ? name : demangle_cxx(symbol, NULL, NULL, NULL);
	}
	restored = mangle_nested_name(symbol);
	name = rust_demangle(restored, DMGL_NO_OPTS);
	free(restored);
	return name;
}

static void start_cpu_timer(size_t timeout_us)
{
	struct itimerval timer = { .it_value = { timeout_us / US_PER_SECOND,
						 timeout_us % US_PER_SECOND } };
	sigset_t no_signals;

	/* The tool may have been started with the signal blocked or ignored. */
	sigemptyset(&no_signals);
	sigprocmask(SIG_SETMASK, &no_signals, NULL);
	signal(SIGPROF, SIG_DFL);
	setitimer(ITIMER_PROF, &timer, NULL);
}

/* The C++ runtime is loaded only now, or every `karena run` would wait for it. */
[[noreturn]] static void write_names(const struct strings *symbols, size_t timeout_us, int fd)
{
	void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY);
	cxx_demangler *demangle_cxx = runtime ? dlsym(runtime, "__cxa_demangle") : NULL;

	start_cpu_timer(timeout_us);
	for (size_t i = 0; i < symbols->list.count; i++) {
		const char *symbol = symbols->list.at[i].text;
		char *name;

		if (!is_mangled(symbol))
			continue;
		name = demangle_symbol(symbol, demangle_cxx);
		if (dprintf(fd, "%.*s%c", (int)MAX_SYMBOL_BYTES, name ? name : symbol, '\0') < 0)
			_exit(EXIT_FAILURE);
		free(name);
	}
	_exit(EXIT_SUCCESS);
}

/* Returns the stream of names, or null if no symbol is mangled. */
static FILE *start_child(const struct strings *symbols, pid_t *child)
{
	size_t bytes = 0;
	int pipe_fds[2];

	for (size_t i = 0; i < symbols->list.count; i++)
		bytes += is_mangled(symbols->list.at[i].text) ? symbols->list.at[i].bytes : 0;
	if (!bytes)
		return NULL;
	if (pipe(pipe_fds))
		err(EXIT_FAILURE, "cannot create a pipe");
	*child = fork_child();
	if (!*child)
		write_names(symbols,
			    min_size(MIN_TIMEOUT_US + US_PER_SYMBOL_BYTE * bytes, MAX_TIMEOUT_US),
			    pipe_fds[1]);
	close(pipe_fds[1]);
	return allocated(fdopen(pipe_fds[0], "r"));
}

bool demangle_all(const struct strings *symbols, void (*store)(const char *name, void *context),
		  void *context)
{
	pid_t child = 0;
	FILE *names = start_child(symbols, &child);
	bool is_complete = true;
	size_t capacity = 0;
	char *name = NULL;

	for (size_t i = 0; i < symbols->list.count; i++) {
		const char *symbol = symbols->list.at[i].text;
		bool is_from_child = names && is_complete && is_mangled(symbol);

		if (is_from_child) {
			ssize_t bytes = getdelim(&name, &capacity, '\0', names);

			is_from_child = is_complete = bytes > 0 && !name[bytes - 1];
		}
		store(is_from_child ? name : symbol, context);
	}
	free(name);
	if (names) {
		fclose(names);
		waitpid(child, NULL, 0);
	}
	return is_complete;
}
