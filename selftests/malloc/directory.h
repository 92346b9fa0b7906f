/* SPDX-License-Identifier: MIT */
/* Scenarios whose options write files, such as profile= and trace= with relative paths. */
#ifndef SELFTESTS_MALLOC_DIRECTORY_H
#define SELFTESTS_MALLOC_DIRECTORY_H

#include "lib/child.h"

/* run_scenario() in a temporary working directory, which is then removed with its files. */
void run_scenario_in_directory(struct outcome *outcome, const char *name, const char *options);

#endif /* SELFTESTS_MALLOC_DIRECTORY_H */
