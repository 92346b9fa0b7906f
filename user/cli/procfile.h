/* SPDX-License-Identifier: MIT */
/* Reads a file of /proc/karena as lines of space-separated words. Every failure is fatal. */
#ifndef KARENA_CLI_PROCFILE_H
#define KARENA_CLI_PROCFILE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define PROCFILE_MAX_COLUMNS 64

struct procfile_line {
	char *text;
	size_t capacity;
	char *words[PROCFILE_MAX_COLUMNS];
	size_t word_count;
};

struct procfile {
	const char *path;
	FILE *stream;
	struct procfile_line header; /* names the columns, so that the module can add some */
	struct procfile_line line;
};

/* Opens a file whose first line is its header. */
void procfile_open_table(struct procfile *file, const char *path);

/* Opens a file of two columns, "key" and "value", that has no header. */
void procfile_open_pairs(struct procfile *file, const char *path);

/* Moves to the next line; false at the end. */
bool procfile_next(struct procfile *file);

uint64_t procfile_number(const struct procfile *file, const char *column);

/* Returns a copy, with the module's \ooo escapes undone. */
char *procfile_text(const struct procfile *file, const char *column);

void procfile_close(struct procfile *file);

#endif /* KARENA_CLI_PROCFILE_H */
