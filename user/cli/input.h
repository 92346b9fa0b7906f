/* SPDX-License-Identifier: MIT */
/* A file that the user names, perhaps compressed with gzip, seen through a moving window. */
#ifndef KARENA_CLI_INPUT_H
#define KARENA_CLI_INPUT_H

#include <zlib.h>

#include "base/util.h"

struct input {
	const char *name;
	gzFile file;
	char *buffer;
	size_t capacity;
	char *start, *end; /* read from the file, and not yet consumed */
	char *error; /* the first thing that was wrong with the file, or null */
};

/*
 * Opens @path, or standard input for "-", and fills the window. Exits if it cannot open it. Sets
 * the error if the file has a known compression or format that the tool cannot read.
 */
void input_open(struct input *input, const char *path);

/* Widens the window, which may move. False at the end of the file, or on an error. */
bool input_more(struct input *input);

/* Records what is wrong with the file. Always false, for the caller to return. */
__attribute__((format(printf, 2, 3))) bool input_fail(struct input *input, const char *format, ...);

/* Whether the file starts as no text does. */
bool input_is_binary(const struct input *input);

bool input_is_compressed(const struct input *input);

/* Exits with the error, if there is one. */
void input_check(const struct input *input);

void input_close(struct input *input);

#endif /* KARENA_CLI_INPUT_H */
