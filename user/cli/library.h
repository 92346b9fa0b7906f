/* SPDX-License-Identifier: MIT */
/* Finds libkarena.so and sets up the environment for a program to run on it. */
#ifndef KARENA_CLI_LIBRARY_H
#define KARENA_CLI_LIBRARY_H

#define OPTIONS_VARIABLE "KARENA_OPTIONS"

/* The library beside the tool, or else the installed one. Exits if there is neither. */
char *library_find(void);

/* Puts the library first in LD_PRELOAD. */
void library_preload(void);

/* Adds key=value to the library's options, where it overrides what the user has set. */
void library_add_option(const char *option);

/* Adds the option @key, whose value is @path made absolute. */
void library_add_input_path(const char *key, const char *path);
/*
 * Adds the option @key for the output file @path, and exits unless that is writable. The program
 * that this process becomes writes @path itself, and each descendant "@path.PID".
 */
void library_add_path(const char *key, const char *path);

/* Exits unless @path names a file that the caller can write or create. */
void check_writable(const char *path);

#endif /* KARENA_CLI_LIBRARY_H */
