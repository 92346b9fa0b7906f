// SPDX-License-Identifier: MIT
/* Gathers the totals, the heaps and their cgroups, and arranges them. */
#include "cli/snapshot.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/device.h"
#include "cli/heap_reader.h"
#include "cli/procfile.h"
#include "cli/text.h"
#include "cli/watchdog.h"

#define COMM_BYTES 64
#define UNKNOWN_CGROUP "?"

const struct metric_info metrics[METRIC_COUNT] = {
	[METRIC_LIVE] = { "live_bytes", "LIVE", "Bytes in blocks that the program has not freed" },
	[METRIC_FREE] = { "free_bytes", "FREE", "Bytes freed and not yet returned to the system" },
	[METRIC_RESIDENT] = { "resident_bytes", "RESIDENT",
			      "Anonymous memory, by the kernel's count" },
	[METRIC_RELEASED] = { "released_bytes", "RELEASED", "Bytes returned to the system so far" },
	[METRIC_PEAK] = { "peak_bytes", "PEAK", "The most that was resident" },
	[METRIC_MAPPED] = { "mapped_bytes", "MAPPED", "Address space of the arenas" },
	[METRIC_ARENAS] = { "arenas", "ARENAS", "Number of arenas" },
	[METRIC_RELEASABLE] = { "releasable_bytes", "RELEASABLE",
				"Free pages that a trim can release" },
	[METRIC_CACHED] = { "cached_bytes", "CACHED", "Free blocks that thread caches hold" },
	[METRIC_PINNED] = { "pinned_bytes", "PINNED",
			    "Free bytes on pages that other blocks are on" },
};

/* The cgroup that is charged for memory: version 1's if there is one, which is listed first. */
static char *read_cgroup(pid_t pid)
{
	char *path = format_text("/proc/%d/cgroup", pid);
	FILE *stream = fopen(path, "re");
	char *line = NULL, *cgroup = NULL;
	size_t capacity = 0;

	while (stream && !cgroup && getline(&line, &capacity, stream) > 0) {
		char *rest = line;
		const char *hierarchy = strsep(&rest, ":");
		const char *controllers = strsep(&rest, ":");

		if (rest && (!strcmp(hierarchy, "0") || strstr(controllers, "memory")))
			cgroup = allocated(strndup(rest, strcspn(rest, "\n")));
	}
	if (stream)
		fclose(stream);
	free(line);
	free(path);
	return cgroup ? cgroup : format_text(UNKNOWN_CGROUP);
}

static char *read_name(pid_t pid)
{
	char *path = format_text("/proc/%d/comm", pid), name[COMM_BYTES];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t bytes = fd < 0 ? 0 : read(fd, name, sizeof(name));

	if (fd >= 0)
		close(fd);
	free(path);
	/* Only the last newline is the kernel's. */
	return format_text("%.*s", bytes > 0 ? (int)bytes - 1 : 0, name);
}

static bool has_module(void)
{
	return !access(PROC_DIRECTORY, F_OK);
}

static struct row *add_row(struct snapshot *snapshot, struct map *indices, pid_t pid)
{
	struct row *row = array_add(&snapshot->rows);

	*row = (struct row){
		.pid = pid, .name = read_name(pid), .processes = 1, .cgroup = read_cgroup(pid)
	};
	map_set(indices, pid, snapshot->rows.count);
	return row;
}

static struct row *find_row(const struct snapshot *snapshot, const struct map *indices, pid_t pid)
{
	u64 number = map_get(indices, pid);

	return number ? &snapshot->rows.at[number - 1] : NULL;
}

/* The module needs no ptrace access, and it alone knows what it has released. */
static void merge_module_rows(struct snapshot *snapshot, struct map *indices, pid_t selected_pid)
{
	struct procfile file;

	procfile_open_table(&file, PROC_DIRECTORY "/heaps");
	while (procfile_next(&file)) {
		pid_t pid = (pid_t)procfile_number(&file, "pid");
		struct row *row = find_row(snapshot, indices, pid);

		if (selected_pid != ALL_PROCESSES && pid != selected_pid)
			continue;
		row = row ? row : add_row(snapshot, indices, pid);
		row->is_on_device = true;
		for (int i = 0; i < MODULE_METRIC_COUNT; i++)
			if (!row->has_split || i == METRIC_RELEASED || i == METRIC_PEAK)
				row->values[i] = procfile_number(&file, metrics[i].key);
	}
	procfile_close(&file);
}

static void read_module_classes(struct snapshot *snapshot, pid_t pid)
{
	struct procfile file;

	procfile_open_table(&file, PROC_DIRECTORY "/classes");
	while (procfile_next(&file)) {
		if ((pid_t)procfile_number(&file, "pid") != pid)
			continue;
		*array_add(&snapshot->classes) = (struct size_class){
			.class_bytes = procfile_number(&file, "class_bytes"),
			.live_bytes = procfile_number(&file, "live_bytes"),
			.held_bytes = procfile_number(&file, "held_bytes"),
		};
	}
	procfile_close(&file);
}

/* Of all processes, only those that appear to be on karena are missed. */
static bool is_missed(const struct visit *visit)
{
	if (visit->error == ENOENT || visit->error == ESRCH)
		return false;
	return visit->error != EACCES || visit->maps_library;
}

static char *describe_problem(const struct snapshot *snapshot, const struct map *indices,
			      struct visits visits)
{
	char *first = NULL, *text;
	size_t count = 0;

	for (const struct visit *visit = visits.at; visit < visits.at + visits.count; visit++)
		if (!find_row(snapshot, indices, visit->pid) &&
		    (snapshot->has_classes || is_missed(visit)) && !count++)
			first = process_explain_error(visit->pid, visit->error);
	if (count < 2)
		return first;
	text = format_text("%zu processes are left out, such as this: %s", count, first);
	free(first);
	return text;
}

static int read_process(const struct process *process, struct visit *visit, void *classes)
{
	return read_heaps(process, visit->values, classes);
}

struct snapshot snapshot_take(pid_t pid)
{
	struct snapshot snapshot = { .has_classes = pid != ALL_PROCESSES };
	struct class_table *classes = shared_alloc(sizeof(*classes));
	struct visits visits = visits_create(pid);
	struct map indices = {};

	visits_run(visits, O_RDONLY, read_process, snapshot.has_classes ? classes : NULL);
	for (const struct visit *visit = visits.at; visit < visits.at + visits.count; visit++) {
		struct row *row = visit->error ? NULL : add_row(&snapshot, &indices, visit->pid);

		if (!row)
			continue;
		row->is_on_device = visit->is_on_device;
		row->has_split = true;
		memcpy(row->values, visit->values, sizeof(row->values));
		for (size_t i = 0; i < classes->count; i++)
			*array_add(&snapshot.classes) = classes->at[i];
	}
	if (has_module())
		merge_module_rows(&snapshot, &indices, pid);
	if (snapshot.has_classes && snapshot.rows.count && !snapshot.rows.at->has_split)
		read_module_classes(&snapshot, pid);
	snapshot.problem = describe_problem(&snapshot, &indices, visits);
	map_free(&indices);
	visits_free(visits);
	shared_free(classes, sizeof(*classes));
	return snapshot;
}

void snapshot_report_problem(const struct snapshot *snapshot)
{
	if (snapshot->problem)
		warnx("%s", snapshot->problem);
	if (snapshot->has_classes && !snapshot->rows.count)
		exit(EXIT_FAILURE);
}

static struct total *get_total(struct snapshot *snapshot, const char *key)
{
	struct total *total = snapshot->totals.at;

	for (size_t i = 0; i < snapshot->totals.count; i++)
		if (!strcmp(total[i].key, key))
			return &total[i];
	total = array_add(&snapshot->totals);
	*total = (struct total){ .key = format_text("%s", key) };
	return total;
}

static void read_module_totals(struct snapshot *snapshot)
{
	struct procfile file;

	procfile_open_pairs(&file, PROC_DIRECTORY "/stats");
	while (procfile_next(&file)) {
		char *key = procfile_text(&file, "key");

		get_total(snapshot, key)->value = procfile_number(&file, "value");
		free(key);
	}
	procfile_close(&file);
}

void snapshot_add_totals(struct snapshot *snapshot)
{
	/* The module's own counters, which are 0 without it. */
	static const char *const module_keys[] = { "released_bytes",
						   "worker_released_bytes",
						   "shrinker_released_bytes",
						   "worker_visits",
						   "worker_ns",
						   "anchors" };
	struct snapshot machine = snapshot->has_classes ? snapshot_take(ALL_PROCESSES) : *snapshot;

	if (has_module())
		read_module_totals(snapshot);
	get_total(snapshot, "heaps")->value = machine.rows.count;
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		if (metric != METRIC_RELEASED && metric != METRIC_PEAK)
			get_total(snapshot, metrics[metric].key)->value =
				snapshot_sum(&machine, metric);
	for (size_t i = 0; i < ARRAY_SIZE(module_keys); i++)
		get_total(snapshot, module_keys[i]);
	if (snapshot->has_classes)
		snapshot_free(&machine);
}

uint64_t snapshot_sum(const struct snapshot *snapshot, enum metric metric)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < snapshot->rows.count; i++)
		sum += snapshot->rows.at[i].values[metric];
	return sum;
}

struct snapshot snapshot_sum_cgroups(const struct snapshot *processes)
{
	struct snapshot snapshot = { .by_cgroup = true };
	struct strings cgroups = {};

	for (size_t i = 0; i < processes->rows.count; i++) {
		const struct row *row = &processes->rows.at[i];
		u32 index = strings_add(&cgroups, row->cgroup, strlen(row->cgroup));
		struct row *sum;

		while (index >= snapshot.rows.count)
			*array_add(&snapshot.rows) =
				(struct row){ .cgroup = format_text("%s", row->cgroup),
					      .has_split = true };
		sum = &snapshot.rows.at[index];
		sum->processes++;
		sum->has_split &= row->has_split;
		for (int metric = 0; metric < METRIC_COUNT; metric++)
			sum->values[metric] += row->values[metric];
	}
	strings_free(&cgroups);
	return snapshot;
}

int compare_identities(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return a->pid || b->pid ? a->pid - b->pid : strcmp(a->cgroup, b->cgroup);
}

static int compare_metric(const void *left, const void *right, void *context)
{
	const struct row *a = left, *b = right;
	const enum metric *metric = context;

	if (a->values[*metric] != b->values[*metric])
		return a->values[*metric] < b->values[*metric] ? 1 : -1;
	return compare_identities(a, b);
}

void snapshot_sort(struct snapshot *snapshot, enum metric metric)
{
	if (snapshot->rows.count)
		qsort_r(snapshot->rows.at, snapshot->rows.count, sizeof(struct row), compare_metric,
			&metric);
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		free(snapshot->rows.at[i].name);
		free(snapshot->rows.at[i].cgroup);
		free(snapshot->rows.at[i].trend);
	}
	for (size_t i = 0; i < snapshot->totals.count; i++)
		free(snapshot->totals.at[i].key);
	free(snapshot->rows.at);
	free(snapshot->classes.at);
	free(snapshot->totals.at);
	free(snapshot->problem);
}
