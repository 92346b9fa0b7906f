// SPDX-License-Identifier: MIT
/*
 * karena replay. One child reads the trace into a script, and one more plays it for
 * each row. So every allocator starts fresh, and this process's malloc stays unused.
 */
#include <dlfcn.h>
#include <err.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/library.h"
#include "cli/player.h"
#include "cli/text.h"

#define ALL_POLICIES (-1)

struct replay {
	const char *path;
	struct script *script; /* shared with the children */
	double max_seconds;
	void *karena;
	struct karena_heap_config config;
	/* The row being played. */
	const char *name;
	void *malloc_library;
};

static void *open_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	return library;
}

static void *symbol(void *library, const char *name)
{
	void *address = dlsym(library, name);

	if (!address)
		errx(EXIT_FAILURE, "%s", dlerror());
	return address;
}

#define FUNCTION(library, name) ((typeof(&(name)))symbol(library, #name))

static void write_steps(struct script *script, struct trace *trace)
{
	FILE *out = allocated(fdopen(script->fd, "w"));
	struct trace_event event;
	u64 live_bytes = 0;

	while (trace_next(trace, &event) && !ferror(out)) {
		struct step step = { event.block, event.call, event.bytes };

		fwrite(&step, sizeof(step), 1, out);
		live_bytes += event.bytes - event.old_bytes;
		if (live_bytes > script->peak_bytes) {
			script->peak_bytes = live_bytes;
			script->peak_step = trace->events;
		}
	}
	if (ferror(out) || fclose(out))
		err(EXIT_FAILURE, "cannot hold the trace in memory");
	script->steps = trace->events;
	script->blocks = trace->blocks.count;
}

static bool read_script(const struct replay *replay)
{
	struct input input;
	struct trace trace;
	char *summary;

	input_open(&input, replay->path);
	trace_open(&trace, &input);
	write_steps(replay->script, &trace);
	if (!trace.events)
		input_fail(&input, "the trace holds no allocation to replay");
	input_check(&input);
	if (trace.warning)
		warnx("%s: %s", input.name, trace.warning);
	summary = trace_summary(&trace);
	print_visible(stdout, input.name);
	printf(": %s\n%" PRIu64 " bytes (%s) are live at the peak\n\n", summary,
	       replay->script->peak_bytes, size_text(replay->script->peak_bytes).text);
	printf("%-14s %14s %15s %17s\n", "policy", "operations/s", "peak footprint",
	       "peak utilisation");
	free(summary);
	trace_close(&trace);
	input_close(&input);
	return true;
}

static bool print_row(const struct replay *replay, const struct allocator *allocator)
{
	const struct script *script = replay->script;
	struct outcome outcome = play(script, allocator, replay->max_seconds);

	printf("%-14s ", replay->name);
	if (outcome.out_of_memory) {
		printf("out of memory at event %" PRIu64 "\n", outcome.steps + 1);
		return false;
	}
	printf("%14.0f ", (double)outcome.steps / outcome.seconds);
	if (outcome.steps < script->steps)
		printf(" stopped after %" PRIu64 " events\n", outcome.steps);
	else
		printf("%15s %16.1f%%\n", size_text(outcome.footprint_bytes).text,
		       100 * (double)script->peak_bytes /
			       (double)max_size(outcome.footprint_bytes, 1));
	return true;
}

static bool play_heap(const struct replay *replay)
{
	struct allocator allocator = {
		.name = replay->name,
		.heap = FUNCTION(replay->karena, karena_heap_create)(&replay->config),
		.heap_alloc = FUNCTION(replay->karena, karena_heap_alloc),
		.heap_realloc = FUNCTION(replay->karena, karena_heap_realloc),
		.heap_free = FUNCTION(replay->karena, karena_heap_free),
		.heap_get_usage = FUNCTION(replay->karena, karena_heap_get_usage),
	};

	if (!allocator.heap)
		err(EXIT_FAILURE, "cannot create a heap");
	return print_row(replay, &allocator);
}

static bool play_malloc(const struct replay *replay)
{
	struct allocator allocator = {
		.name = replay->name,
		.malloc = FUNCTION(replay->malloc_library, malloc),
		.realloc = FUNCTION(replay->malloc_library, realloc),
		.free = FUNCTION(replay->malloc_library, free),
		.mallinfo2 = FUNCTION(replay->malloc_library, mallinfo2),
	};

	return print_row(replay, &allocator);
}

static bool in_child(bool (*job)(const struct replay *replay), const struct replay *replay)
{
	pid_t child = fork_child();
	int status;

	if (!child)
		exit(job(replay) ? EXIT_SUCCESS : EXIT_FAILURE);
	if (waitpid(child, &status, 0) < 0)
		err(EXIT_FAILURE, "cannot wait for a child process");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)
		raise(SIGPIPE);
	if (WIFSIGNALED(status))
		warnx("%s: %s", replay->name, strsignal(WTERMSIG(status)));
	return !status;
}

/* The mallocs come first, and the slowest policy last. */
static bool play_all(struct replay *replay, int chosen)
{
	const char *(*policy_name)(int) = FUNCTION(replay->karena, karena_policy_name);
	bool played;

	replay->name = "malloc";
	replay->malloc_library = replay->karena;
	played = in_child(play_malloc, replay);
	replay->name = "glibc-malloc";
	replay->malloc_library = open_library(LIBC_SO);
	played &= in_child(play_malloc, replay);
	for (int policy = 0; (replay->name = policy_name(policy)); policy++) {
		replay->config.policy = policy;
		if (chosen == ALL_POLICIES || chosen == policy)
			played &= in_child(play_heap, replay);
	}
	return played;
}

static int parse_policy(void *karena, const char *text)
{
	int policy = FUNCTION(karena, karena_policy_parse)(text);

	if (!strcasecmp(text, "all"))
		return ALL_POLICIES;
	if (policy < 0)
		usage_error("there is no policy '%s'; `karena replay --help` lists them", text);
	return policy;
}

static double parse_seconds(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds > 0))
		usage_error("--seconds takes a positive number, not '%s'", text);
	return seconds;
}

static struct script *share_script(void)
{
	struct script *script = mmap(NULL, sizeof(*script), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (script == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map memory");
	script->fd = memfd_create("script", MFD_CLOEXEC);
	if (script->fd < 0)
		err(EXIT_FAILURE, "cannot hold the trace in memory");
	return script;
}

static int replay_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "policy", required_argument, NULL, 'p' },
		{ "deferred", no_argument, NULL, 'd' },
		{ "seconds", required_argument, NULL, 's' },
		END_OF_OPTIONS,
	};
	struct replay replay = { .max_seconds = INFINITY };
	const char *policy_text = NULL;
	char *library;
	int policy;

	for (int option; (option = next_option(argc, argv, options)) != -1;)
		if (option == 'p')
			policy_text = optarg;
		else if (option == 'd')
			replay.config.flags |= KARENA_HEAP_DEFERRED;
		else
			replay.max_seconds = parse_seconds(optarg);
	replay.name = replay.path = optional_operand(argc, argv);
	if (!replay.path)
		usage_error("no trace given");
	library = library_find();
	replay.karena = open_library(library);
	free(library);
	policy = policy_text ? parse_policy(replay.karena, policy_text) : KARENA_POLICY_SEGREGATED;

	replay.script = share_script();
	return in_child(read_script, &replay) && play_all(&replay, policy) ? EXIT_SUCCESS :
									     EXIT_FAILURE;
}

const struct command replay_command = {
	.name = "replay",
	.arguments = "[--policy NAME|all] [--deferred] [--seconds N] TRACE",
	.summary = "Compare heap policies and malloc on an allocation trace",
	.details = "  --policy NAME  segregated (the default), lifo-first, lifo-next, lifo-best,\n"
		   "                 address-first, address-next, address-best, implicit, or all\n"
		   "  --deferred     merge free blocks only when a search fails\n"
		   "  --seconds N    give up on a policy after N seconds\n"
		   "\nTRACE is in glibc's mtrace format, perhaps gzipped; - is standard input.\n",
	.main = replay_main,
};
