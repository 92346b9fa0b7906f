// SPDX-License-Identifier: MIT
#include "debug/runtime/random.h"

#include <time.h>

THREAD_LOCAL u64 thread_random_state;

void seed_thread_random(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	thread_random_state = ((uintptr_t)&thread_random_state << 16 ^ now.tv_nsec) | 1;
}

u64 get_thread_random(void)
{
	u64 bits = thread_random_state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}
