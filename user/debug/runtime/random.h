/* SPDX-License-Identifier: MIT */
/* A per-thread pseudo-random number generator (splitmix64), for sampling. */
#ifndef KARENA_DEBUG_RUNTIME_RANDOM_H
#define KARENA_DEBUG_RUNTIME_RANDOM_H

#include "base/util.h"

/* 0 until the thread calls seed_thread_random(). */
extern HIDDEN THREAD_LOCAL u64 thread_random_state;

void seed_thread_random(void);
u64 get_thread_random(void);

#endif /* KARENA_DEBUG_RUNTIME_RANDOM_H */
