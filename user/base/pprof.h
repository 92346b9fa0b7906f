/* SPDX-License-Identifier: MIT */
/*
 * The profile format, which the library writes and the tool reads: the part of pprof's
 * profile.proto that karena uses, and what it adds. See docs/profiling.md.
 *
 * A file is one Profile message, compressed with gzip; the reader also accepts it uncompressed.
 * Its fields and its sample types may come in any order. Sample values are estimates, already
 * scaled, except for SAMPLE_TYPE_LIVE_SAMPLES.
 *
 *	period		the mean sampling interval in bytes; period_type is "space"/"bytes".
 *			If the interval changed, the largest: it bounds the sampling error.
 *	time_nanos	when sampling began, on CLOCK_REALTIME. Profiles of one process that agree
 *			on it share their samples, which makes their difference more accurate.
 *	duration_nanos	from then until the samples were read
 *
 * Users keep these files. Add to the format freely; raise PROFILE_VERSION only if an
 * older reader would misread it, and go on reading every earlier version.
 */
#ifndef KARENA_BASE_PPROF_H
#define KARENA_BASE_PPROF_H

#include "base/tally.h"

#define PROFILE_VERSION 1

/*
 * Comments, which pprof keeps but does not show if they start with '#'. Numbers are decimal, and
 * separated by one space.
 *
 *	#karena-profile VERSION		required; written last, so a truncated file lacks it
 *	#process PID NAME
 *	#timeline STEP BYTES...		live bytes
 *	#rss STEP BYTES...		the process's resident set size; optional
 *
 * In both series STEP is in milliseconds and is not 0, and point i is the maximum over
 * [i * STEP, (i + 1) * STEP) since time_nanos. Each has its own STEP and at most TIMELINE_POINTS
 * points. An RSS point of 0 means that RSS was not read in that step: readers repeat the last one.
 */
#define COMMENT_VERSION "#karena-profile "
#define COMMENT_PROCESS "#process "
#define COMMENT_TIMELINE "#timeline "
#define COMMENT_RSS "#rss "

#define LABEL_SIZE "bytes"

/* The sample types, as pprof names them: blocks and then bytes of each measure. */
#define SAMPLE_TYPES ((size_t)2 * MEASURES)

static inline const char *sample_type_name(size_t type)
{
	static const char names[SAMPLE_TYPES][16] = {
		"alloc_objects", "alloc_space",	 "inuse_objects",
		"inuse_space",	 "peak_objects", "peak_space",
	};

	return names[type];
}

/*
 * Optional sample types. "pinned_space"/"bytes" estimates the free bytes in resident pages that
 * the sample's live blocks keep from being released. "inuse_samples"/"count" is the number of
 * sampled blocks behind inuse_space, not scaled.
 */
#define SAMPLE_TYPE_PINNED "pinned_space"
#define SAMPLE_TYPE_LIVE_SAMPLES "inuse_samples"

enum wire_type {
	WIRE_NUMBER = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

#define WIRE_TYPE_BITS 3
#define VARINT_BITS 7
#define VARINT_MORE 0x80

/* The field numbers of each message. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME_NS = 9,
	PROFILE_DURATION_NS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,

	TYPE_NAME = 1,
	TYPE_UNIT = 2,

	SAMPLE_LOCATION = 1,
	SAMPLE_VALUE = 2,
	SAMPLE_LABEL = 3,

	LABEL_KEY = 1,
	LABEL_NUMBER = 3,

	MAPPING_ID = 1,
	MAPPING_START = 2,
	MAPPING_LIMIT = 3,
	MAPPING_OFFSET = 4,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,

	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,

	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,

	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_SYSTEM_NAME = 3,
	FUNCTION_FILE = 4,
};

#endif /* KARENA_BASE_PPROF_H */
