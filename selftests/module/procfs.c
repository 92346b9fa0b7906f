// SPDX-License-Identifier: MIT
#include "module/procfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/files.h"
#include "lib/memory.h"
#include "module/machine.h"

#define LINE_BYTES 512
#define QUIET_US 400000
#define QUIET_TRIES 225

long read_total(const char *key)
{
	return read_number(PROC_STATS, key);
}

bool next_row(FILE *file, struct row *row)
{
	struct karena_heap_stats *stats = &row->stats;
	__u64 *columns[] = { &stats->live_bytes,     &stats->free_bytes, &stats->resident_bytes,
			     &stats->released_bytes, &stats->peak_bytes, &stats->mapped_bytes,
			     &stats->arenas };
	char line[LINE_BYTES], *text;

	do {
		if (!fgets(line, sizeof(line), file))
			return false;
	} while (!strncmp(line, "pid ", strlen("pid ")));

	*row = (struct row){ .pid = (pid_t)strtol(line, &text, 10) };
	for (size_t i = 0; i < sizeof(columns) / sizeof(*columns); i++) {
		*columns[i] = strtoull(text, &text, 10);
		CHECK(*text == ' ');
	}
	text[strcspn(text, "\n")] = '\0';
	snprintf(row->name, sizeof(row->name), "%s", text + 1);
	return true;
}

int find_rows(pid_t pid, struct row *row)
{
	FILE *file = fopen(PROC_HEAPS, "r");
	struct row next;
	int rows = 0;

	CHECK(file);
	while (next_row(file, &next)) {
		if (next.pid == pid) {
			*row = next;
			rows++;
		}
	}
	fclose(file);
	return rows;
}

struct row get_row(pid_t pid)
{
	struct row row;

	CHECK_OP(find_rows(pid, &row), ==, 1);
	return row;
}

void wait_for_idle_worker(void)
{
	long visits;
	int tries = 0;

	do {
		CHECK_OP(tries++, <, QUIET_TRIES);
		visits = read_total("worker_visits");
		usleep(QUIET_US);
	} while (read_total("worker_visits") != visits);
}

void check_detached_and_reclaimed(long anchor_count)
{
	long worker_bytes, shrinker_bytes;

	WAIT_UNTIL(read_total("anchors") == anchor_count);
	worker_bytes = read_total("worker_released_bytes");
	shrinker_bytes = read_total("shrinker_released_bytes");
	printf("# the worker released %ld KiB and the shrinker %ld KiB\n", worker_bytes / KIB,
	       shrinker_bytes / KIB);
	fflush(stdout);
	CHECK_OP(worker_bytes, >, 0);
	CHECK_OP(shrinker_bytes, >, 0);
}
