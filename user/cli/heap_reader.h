// SPDX-License-Identifier: MIT
/* Statistics from the control blocks of a process, with the meanings and limits of the module's. */
#ifndef KARENA_CLI_HEAP_READER_H
#define KARENA_CLI_HEAP_READER_H

#include "cli/metric.h"
#include "cli/process.h"

/* Those in use. Classes of one size share an element, over all heaps. */
struct class_table {
	size_t count;
	struct size_class at[2 * KARENA_MAX_CLASSES];
};

/* Returns 0, ESRCH or EBADMSG. @classes is empty, or NULL. */
int read_heaps(const struct process *process, u64 values[METRIC_COUNT],
	       struct class_table *classes);

#endif /* KARENA_CLI_HEAP_READER_H */
