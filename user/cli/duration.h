// SPDX-License-Identifier: MIT
/* Times on the command line. */
#ifndef KARENA_CLI_DURATION_H
#define KARENA_CLI_DURATION_H

#include "base/util.h"

/* The milliseconds, up to a day, in the value @text of @option. Exits if it is invalid or 0. */
u32 parse_duration(const char *option, const char *text);

#endif /* KARENA_CLI_DURATION_H */
