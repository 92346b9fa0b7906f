/* SPDX-License-Identifier: MIT */
/* Tells beforehand when the dynamic loader will not preload into a program. */
#ifndef KARENA_CLI_PROGRAM_H
#define KARENA_CLI_PROGRAM_H

/* Prints a warning if @name, found as execvp() would find it, is such a program. */
void program_warn_if_unreachable(const char *name);

#endif /* KARENA_CLI_PROGRAM_H */
