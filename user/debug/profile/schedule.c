// SPDX-License-Identifier: MIT
/*
 * Peaks grow geometrically, so their number is logarithmic in the heap's size, and the last file
 * has at least eight ninths of the peak. The interval runs from the end of a write, so a slow write
 * cannot take all of the program's time.
 */
#include "debug/profile/schedule.h"

#include "base/options.h"
#include "base/system.h"
#include "debug/profile/tables.h"

#define PEAK_GROWTH_DIVISOR 8
#define MIN_PEAK_GROWTH_BYTES (1 * MIB)

static bool is_writing;
static u64 last_write_ms, last_peak_bytes;

static u64 get_peak_bytes(void)
{
	return load_relaxed(&profile_store.total.peak_bytes);
}

static bool is_write_due(void)
{
	u64 peak_bytes = load_relaxed(&last_peak_bytes);

	if (options.profile_peaks &&
	    sub_sat(get_peak_bytes(), peak_bytes) >=
		    max_size(peak_bytes / PEAK_GROWTH_DIVISOR, MIN_PEAK_GROWTH_BYTES))
		return true;
	return options.profile_interval_ms &&
	       sub_sat(os_now_ms(), load_relaxed(&last_write_ms)) >= options.profile_interval_ms;
}

bool schedule_try_begin_write(void)
{
	if (!options.profile || !is_write_due() || exchange(&is_writing, true))
		return false;
	store_relaxed(&last_peak_bytes, get_peak_bytes());
	return true;
}

void schedule_end_write(void)
{
	store_relaxed(&last_write_ms, os_now_ms());
	store_release(&is_writing, false);
}

void schedule_reset(void)
{
	last_peak_bytes = get_peak_bytes();
	schedule_end_write();
}
