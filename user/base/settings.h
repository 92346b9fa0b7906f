// SPDX-License-Identifier: MIT
/* The options that can change while a process runs, by karena_set() or `karena set`. */
#ifndef KARENA_BASE_SETTINGS_H
#define KARENA_BASE_SETTINGS_H

#include "base/parse.h"

/* Those that can be refused come first. The numbers are part of base/inspect.h. */
enum setting {
	SETTING_LIMIT,
	SETTING_SAMPLE, /* the sampling interval; 0 stops the profiler */
	SETTING_DELAY,
	SETTING_CACHE,
	SETTING_COUNT
};

struct settings {
	bool is_set[SETTING_COUNT];
	u64 values[SETTING_COUNT];
	struct option_item invalid_item;
	const char *expected; /* the form of its value, or NULL if its key is unknown */
};

/* Parses "key=value,...". Returns false at the first invalid item. */
bool settings_parse(const char *text, struct settings *settings);
const char *setting_get_key(enum setting setting);

#endif /* KARENA_BASE_SETTINGS_H */
