/* SPDX-License-Identifier: MIT */
/* When the options profile_interval and profile_peaks call for a write. */
#ifndef KARENA_DEBUG_PROFILE_SCHEDULE_H
#define KARENA_DEBUG_PROFILE_SCHEDULE_H

/* Call it after a sample. Returns true to one thread, which writes and then calls the second. */
bool schedule_try_begin_write(void);
void schedule_end_write(void);

/* Also for a forked child, in which no write is in progress. */
void schedule_reset(void);

#endif /* KARENA_DEBUG_PROFILE_SCHEDULE_H */
