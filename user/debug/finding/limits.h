/* SPDX-License-Identifier: MIT */
/* What the writer of the findings file and its reader, the tool, agree on. */
#ifndef KARENA_DEBUG_FINDING_LIMITS_H
#define KARENA_DEBUG_FINDING_LIMITS_H

#include "base/util.h"

#define MAX_FINDING_LINE_BYTES MIB

#endif /* KARENA_DEBUG_FINDING_LIMITS_H */
