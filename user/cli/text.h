/* SPDX-License-Identifier: MIT */
/* Strings, sizes for people, and text that came from other processes. */
#ifndef KARENA_CLI_TEXT_H
#define KARENA_CLI_TEXT_H

#include <stdint.h>
#include <stdio.h>

/* The name of a function, file or process is cut to this. */
#define MAX_NAME_BYTES 4096

/* Returns the result of an allocation, or exits if it failed. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* asprintf() that exits on failure. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *format_text(const char *format, ...);

struct size_text {
	char text[16];
};

/* Like "512B" or "1.5G", in powers of 1024: `size_text(bytes).text`. */
struct size_text size_text(uint64_t bytes);

/* Prints @text with the backslash, and all that the locale cannot show, as \ooo. */
void print_visible(FILE *out, const char *text);

/* Has all that goes to stderr printed so, but for newlines: messages name the user's files. */
void make_stderr_visible(void);

/* Prints @text in double quotes, for Prometheus. What that format cannot hold becomes U+FFFD. */
void print_label_value(const char *text);

/* Returns a copy in which each byte that is not valid UTF-8 is U+FFFD, for the caller to free. */
char *copy_as_utf8(const char *text);

#endif /* KARENA_CLI_TEXT_H */
