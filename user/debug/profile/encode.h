/* SPDX-License-Identifier: MIT */
/* Encodes a snapshot in pprof's format. */
#ifndef KARENA_DEBUG_PROFILE_ENCODE_H
#define KARENA_DEBUG_PROFILE_ENCODE_H

#include "debug/profile/samples.h"

/* Call it only within symbolizer_run(). Returns 0 or an errno. */
int profile_encode(const struct profile_snapshot *snapshot, int fd);

#endif /* KARENA_DEBUG_PROFILE_ENCODE_H */
