// SPDX-License-Identifier: MIT
/*
 * The process chose the ELF files, so libdw reads them in a child. If that crashes or hangs,
 * another child writes the profile with addresses alone.
 */
#include "cli/capture/save.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "cli/library.h"
#include "cli/text.h"
#include "cli/watchdog.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/profile/file.h"
#include "debug/runtime/loader.h"

/* For one address. The first in a module can decompress gigabytes of debug information. */
#define SYMBOLIZER_TIMEOUT_MS 60000

struct save_job {
	struct output_file output;
	const struct profile_snapshot *snapshot;
	const struct module_files *files; /* NULL leaves out the symbols */
	struct map records; /* from a module's index to its struct module_record */
	struct profile_symbols symbols;
	int error;
	bool *is_symbolized; /* shared */
};

struct output_file choose_output_file(const char *path, pid_t pid)
{
	struct output_file output = { path ? path : format_text("karena.%d.pprof", pid), !path };

	check_writable(output.path);
	return output;
}

static const struct module_record *get_record(struct save_job *job, size_t index)
{
	const struct store_module *module = &job->snapshot->modules[index];
	const struct module_record *record =
		(const struct module_record *)map_get(&job->records, index);
	int fd = job->files->modules.at[index].fd;
	char *link;

	if (record || fd < 0 || !symbolizer_is_loaded())
		return record;
	link = format_text("/proc/self/fd/%d", fd);
	record = modules_add(link, module->bias,
			     (struct build_id){ module->build_id, module->build_id_bytes });
	if (record)
		map_set(&job->records, index, (uintptr_t)record);
	free(link);
	return record;
}

static struct module_file get_module_file(const struct profile_snapshot *snapshot, size_t index,
					  void *context)
{
	struct save_job *job = context;

	watchdog_end_access();
	watchdog_begin_access();
	if (!job->files || index >= job->files->modules.count)
		return (struct module_file){ snapshot->paths + snapshot->modules[index].path,
					     NULL };
	return (struct module_file){ job->files->modules.at[index].path, get_record(job, index) };
}

static void update_symbols(void *argument)
{
	struct save_job *job = argument;

	job->error = profile_symbols_update(&job->symbols, job->snapshot, get_module_file, job);
	watchdog_end_access();
}

static int symbolize_and_write(void *argument)
{
	struct save_job *job = argument;
	auto write_file = job->output.is_default ? profile_file_replace : profile_file_write;

	if (loader_init())
		symbolizer_load();
	/* The demangler has no time limit here. `karena report` and pprof demangle. */
	symbolizer_disable_demangling();
	symbolizer_run(update_symbols, job);
	*job->is_symbolized = true;
	if (!job->error)
		job->error = write_file(job->output.path, &job->symbols, job->snapshot);
	if (job->error)
		warnx("cannot write %s: %s", job->output.path, strerror(job->error));
	return job->error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void warn_of_missing_files(const struct module_files *files)
{
	for (size_t i = 0; i < files->modules.count; i++)
		if (files->modules.at[i].fd < 0 && strchr(files->modules.at[i].path, '/'))
			warnx("%s is unreadable, deleted or replaced; its frames have no names",
			      files->modules.at[i].path);
}

int save_profile(struct output_file output, const struct profile_snapshot *snapshot,
		 const struct module_files *files)
{
	struct save_job job = { output, snapshot, files,
				.is_symbolized = shared_alloc(sizeof(bool)) };
	int status = watchdog_run(symbolize_and_write, &job, SYMBOLIZER_TIMEOUT_MS);

	warn_of_missing_files(files);
	if (!*job.is_symbolized) {
		warnx("libdw failed on a file of process %d; the profile has no names",
		      snapshot->pid);
		job.files = NULL;
		status = watchdog_run(symbolize_and_write, &job, SYMBOLIZER_TIMEOUT_MS);
	}
	if (!status && snapshot->store.status.has_lost_samples)
		warnx("process %d has lost samples for lack of memory", snapshot->pid);
	shared_free(job.is_symbolized, sizeof(bool));
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
