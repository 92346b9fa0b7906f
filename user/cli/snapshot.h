/* SPDX-License-Identifier: MIT */
/* One reading of the heaps on the machine, from their memory and from /proc/karena. */
#ifndef KARENA_CLI_SNAPSHOT_H
#define KARENA_CLI_SNAPSHOT_H

#include "cli/table.h"
#include "cli/visit.h"

struct metric_info {
	const char *key; /* in /proc and in JSON */
	const char *heading;
	const char *meaning;
};

extern const struct metric_info metrics[METRIC_COUNT];

/* A process, or the sum of those in one cgroup. */
struct row {
	pid_t pid; /* of a process */
	char *name; /* of a process */
	unsigned int processes;
	char *cgroup;
	bool is_on_device; /* of a process */
	bool has_split; /* its memory could be read, for the metrics that the module lacks */
	uint64_t values[METRIC_COUNT];
	struct trend *trend; /* or NULL; it is freed with the row */
};

struct total {
	char *key;
	uint64_t value;
};

struct snapshot {
	bool by_cgroup;
	bool has_classes; /* then there is one row, and they are its own */
	ARRAY_OF(struct row) rows;
	ARRAY_OF(struct size_class) classes;
	ARRAY_OF(struct total) totals; /* of the whole machine, after snapshot_add_totals() */
	char *problem; /* why a process is missing, or NULL */
};

/* Of ALL_PROCESSES that the user may see, or of one with its size classes. */
struct snapshot snapshot_take(pid_t pid);
/* Prints the problem, if there is one, and exits if it leaves no row for a single process. */
void snapshot_report_problem(const struct snapshot *snapshot);
void snapshot_add_totals(struct snapshot *snapshot);

/* A new snapshot, without totals. */
struct snapshot snapshot_sum_cgroups(const struct snapshot *processes);

uint64_t snapshot_sum(const struct snapshot *snapshot, enum metric metric);

/* Orders two rows by their pids, or by their cgroups if they have none. */
int compare_identities(const void *left, const void *right);
/* Largest first. */
void snapshot_sort(struct snapshot *snapshot, enum metric metric);

/* Peaks come at different times, so a cgroup has none. */
static inline bool snapshot_has(const struct snapshot *snapshot, enum metric metric)
{
	return !snapshot->by_cgroup || metric != METRIC_PEAK;
}

static inline bool row_has(const struct row *row, enum metric metric)
{
	return metric < MODULE_METRIC_COUNT || row->has_split;
}

void snapshot_free(struct snapshot *snapshot);

#endif /* KARENA_CLI_SNAPSHOT_H */
