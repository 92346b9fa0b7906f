// SPDX-License-Identifier: MIT
#include "cli/duration.h"

#include <ctype.h>
#include <string.h>

#include "base/parse.h"
#include "cli/command.h"

u32 parse_duration(const char *option, const char *text)
{
	struct text trimmed = text_trim(text, text + strlen(text));
	u32 ms = 0;

	/* KARENA_OPTIONS takes a bare number as milliseconds, and sleep(1) as seconds. */
	if (!delay_type.parse(trimmed, &ms) || !ms || !isalpha((unsigned char)trimmed.end[-1]))
		usage_error("%s takes a time with a unit, such as 500ms, 30s or 5min, not '%s'",
			    option, text);
	return ms;
}
