/* SPDX-License-Identifier: MIT */
/* Small files such as those of /proc. Nothing here allocates, so it disturbs no measurement. */
#ifndef SELFTESTS_LIB_FILES_H
#define SELFTESTS_LIB_FILES_H

#include <stdbool.h>
#include <stddef.h>

/* Reads as much of a file as fits, as a string, and returns @text. The file must exist. */
char *read_text(const char *path, char *text, size_t capacity);

void write_text(const char *path, const char *text);

/* The number after @key, on the line that starts with it: `key 12` or `key:  12 kB`. */
long read_number(const char *path, const char *key);

/* The number of entries in a directory, without . and .. */
int count_entries(const char *path);

/* A path under the build directory, such as "libkarena.so". The next call overwrites it. */
const char *build_path(const char *name);

/* Whether the runner booted this machine for the tests, so that they may change its settings. */
bool in_guest(void);

#endif /* SELFTESTS_LIB_FILES_H */
