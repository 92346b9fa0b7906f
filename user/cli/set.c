// SPDX-License-Identifier: MIT
/* karena set */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "cli/command.h"
#include "cli/request.h"
#include "cli/text.h"
#include "cli/visit.h"

#define KEYS "delay, limit, cache and sample"

/* The module reads this word itself, so the delay applies to a process that sleeps. */
static void write_module_delay(const struct process *process, const struct inspect_block *heap,
			       u32 delay_ms)
{
	u64 address = heap->control_block + offsetof(struct karena_root, delay_ms);
	u32 old_ms;

	/* UINT32_MAX is for a program that has turned releasing off. */
	if (process_read(process, address, &old_ms, sizeof(old_ms)) && old_ms != UINT32_MAX)
		process_write(process, address, &delay_ms, sizeof(delay_ms));
}

/* The first result that is not an error: a copy of libkarena-heap, for one, has no profiler. */
static int64_t wait_for_result(const struct process *process, enum setting setting, u64 start_ms)
{
	int64_t result = -ENOTSUP;

	for (size_t i = 0; i < process->heap_count && result == -ENOTSUP; i++) {
		int error = request_wait(process, i, setting, start_ms, &result);

		if (error)
			return -error;
	}
	return result;
}

static int send_settings(const struct process *process, struct visit *visit, void *context)
{
	const struct settings *settings = context;
	u64 start_ms = os_now_ms();

	for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
		if (settings->is_set[setting] &&
		    request_post(process, setting, settings->values[setting]))
			return ESRCH;
	for (size_t i = 0; settings->is_set[SETTING_DELAY] && i < process->heap_count; i++)
		write_module_delay(process, &process->heaps[i], settings->values[SETTING_DELAY]);
	for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
		if (settings->is_set[setting])
			visit->results[setting] = wait_for_result(process, setting, start_ms);
	return 0;
}

static char *format_value(enum setting setting, u64 value)
{
	if (setting == SETTING_DELAY)
		return format_text("%" PRIu64 "ms", value);
	return format_text("%s", value || setting == SETTING_CACHE ? size_text(value).text : "off");
}

static const char *explain_refusal(enum setting setting, int64_t result)
{
	if (setting == SETTING_LIMIT && result == -EBUSY)
		return "the heap uses more than that already";
	if (result == -ENOTSUP)
		return "its library has no profiler";
	return strerror((int)min_size(-(u64)result, INT32_MAX));
}

static bool print_result(pid_t pid, enum setting setting, u64 value, int64_t result)
{
	char *new_text = format_value(setting, value), *old_text = format_value(setting, result);
	const char *key = setting_get_key(setting);

	if (result >= 0)
		printf("%s is %s, and was %s\n", key, new_text, old_text);
	else if (result == -EINPROGRESS)
		printf("%s=%s is queued until process %d next uses its heap\n", key, new_text, pid);
	else
		warnx("cannot set %s=%s in process %d: %s", key, new_text, pid,
		      explain_refusal(setting, result));
	free(new_text);
	free(old_text);
	return result >= 0 || result == -EINPROGRESS;
}

static void parse_operands(int argc, char **argv, struct settings *settings)
{
	const struct text *item = &settings->invalid_item.text;
	char *text = format_text("%s", "");
	bool is_any_set = false;

	for (int i = optind; i < argc; i++) {
		char *previous = text;

		text = format_text("%s,%s", previous, argv[i]);
		free(previous);
	}
	if (!settings_parse(text, settings))
		usage_error("'%.*s': %s %s", text_get_quoted_length(*item), item->start,
			    settings->expected ? "expected" : "the keys are",
			    settings->expected ? settings->expected : KEYS);
	free(text);
	for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
		is_any_set |= settings->is_set[setting];
	if (!is_any_set)
		usage_error("give at least one KEY=VALUE");
}

static int set_main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;
	struct settings settings;
	struct visits visits;
	pid_t pid;

	take_no_options(argc, argv);
	if (optind == argc)
		usage_error("give a PID");
	pid = parse_pid(argv[optind++]);
	parse_operands(argc, argv, &settings);

	visits = visits_create(pid);
	visits_run(visits, O_RDWR, send_settings, &settings);
	if (visits.at->error)
		errx(EXIT_FAILURE, "%s", process_explain_error(pid, visits.at->error));
	for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
		if (settings.is_set[setting] &&
		    !print_result(pid, setting, settings.values[setting],
				  visits.at->results[setting]))
			status = EXIT_FAILURE;
	visits_free(visits);
	return status;
}

const struct command set_command = {
	.name = "set",
	.arguments = "PID KEY=VALUE...",
	.summary = "Change the options of a running process",
	.details = "  delay=TIME   how long a page stays free before it is released\n"
		   "  limit=SIZE   the most that the heap may use, or off\n"
		   "  cache=SIZE   the most free memory that is kept for reuse\n"
		   "  sample=SIZE  the profiler's sampling interval, or off\n",
	.main = set_main,
};
