// SPDX-License-Identifier: MIT
/* A snapshot in Prometheus's text format, which wants all samples of one name together. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/print.h"
#include "cli/text.h"

#define NS_PER_SECOND 1000000000

/* Each of these announces a family of samples and returns its name, to be freed. */
static char *declare_gauge(const char *prefix, const char *key, const char *help)
{
	char *name = format_text("%s_%s", prefix, key);

	printf("# HELP %s %s.\n# TYPE %s gauge\n", name, help, name);
	return name;
}

static char *declare_counter(const char *prefix, const char *key, const char *help)
{
	char *name = format_text("%s_%s_total", prefix, key);

	printf("# HELP %s %s.\n# TYPE %s counter\n", name, help, name);
	return name;
}

static char *declare(const char *prefix, const char *key, const char *help)
{
	if (strstr(key, metrics[METRIC_RELEASED].key) || !strcmp(key, "worker_visits"))
		return declare_counter(prefix, key, help);
	return declare_gauge(prefix, key, help);
}

static void print_total(const struct total *total)
{
	static const char help[] = "For the whole machine";
	char *name;

	/* Prometheus requires base units. */
	if (!strcmp(total->key, "worker_ns")) {
		name = declare_counter("karena", "worker_seconds", help);
		printf("%s %" PRIu64 ".%09" PRIu64 "\n", name, total->value / NS_PER_SECOND,
		       total->value % NS_PER_SECOND);
	} else {
		name = declare("karena", total->key, help);
		printf("%s %" PRIu64 "\n", name, total->value);
	}
	free(name);
}

static void print_sample(const char *name, const struct snapshot *snapshot, const struct row *row,
			 uint64_t value)
{
	printf("%s{", name);
	if (!snapshot->by_cgroup) {
		printf("pid=\"%d\",name=", row->pid);
		print_label_value(row->name);
		putchar(',');
	}
	fputs("cgroup=", stdout);
	print_label_value(row->cgroup);
	printf("} %" PRIu64 "\n", value);
}

static void print_metric(const struct snapshot *snapshot, enum metric metric)
{
	const struct metric_info *info = &metrics[metric];
	/* A cgroup's sums fall when a process leaves it, so none of them is a counter. */
	char *name = snapshot->by_cgroup ?
			     declare_gauge("karena_cgroup", info->key, info->meaning) :
			     declare("karena_process", info->key, info->meaning);

	for (size_t i = 0; i < snapshot->rows.count; i++)
		if (row_has(&snapshot->rows.at[i], metric))
			print_sample(name, snapshot, &snapshot->rows.at[i],
				     snapshot->rows.at[i].values[metric]);
	free(name);
}

static void print_process_counts(const struct snapshot *snapshot)
{
	char *name = declare_gauge("karena_cgroup", "processes", "Processes on karena");

	for (size_t i = 0; i < snapshot->rows.count; i++)
		print_sample(name, snapshot, &snapshot->rows.at[i], snapshot->rows.at[i].processes);
	free(name);
}

static void print_class_sample(const char *name, pid_t pid, const struct size_class *class,
			       uint64_t value)
{
	printf("%s{pid=\"%d\",class_bytes=\"%" PRIu64 "\"} %" PRIu64 "\n", name, pid,
	       class->class_bytes, value);
}

static void print_classes(const struct snapshot *snapshot)
{
	const struct size_class *classes = snapshot->classes.at;
	pid_t pid = snapshot->rows.at[0].pid;
	char *name;

	name = declare_gauge("karena_class", "live_bytes", metrics[METRIC_LIVE].meaning);
	for (size_t i = 0; i < snapshot->classes.count; i++)
		print_class_sample(name, pid, &classes[i], classes[i].live_bytes);
	free(name);
	name = declare_gauge("karena_class", "held_bytes", "Bytes set aside for the size class");
	for (size_t i = 0; i < snapshot->classes.count; i++)
		print_class_sample(name, pid, &classes[i], classes[i].held_bytes);
	free(name);
}

void print_prometheus(const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->totals.count; i++)
		print_total(&snapshot->totals.at[i]);
	if (snapshot->by_cgroup)
		print_process_counts(snapshot);
	for (int i = 0; i < METRIC_COUNT; i++)
		if (snapshot_has(snapshot, i))
			print_metric(snapshot, i);
	if (snapshot->has_classes)
		print_classes(snapshot);
}
