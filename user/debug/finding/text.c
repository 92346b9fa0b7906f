// SPDX-License-Identifier: MIT
#include "debug/finding/text.h"

#include "base/report.h"
#include "debug/backtrace/symbolizer.h"

static bool print_location(const struct source_location *location, void *context)
{
	const char *function = location->function ? location->function : "??";
	int fd = *(int *)context;

	if (location->file)
		report_to(fd, "    %.200s at %s:%d", function, location->file, location->line);
	else if (location->module)
		report_to(fd, "    %.200s in %s+%#lx", function, location->module,
			  location->offset);
	else
		report_to(fd, "    %#lx", location->offset);
	return !location_is_main(location);
}

/* The one stack of a leak has its title on the line of the message. */
void finding_print(int fd, const struct finding *finding)
{
	report_to(fd, "%s%s", finding->message, finding->is_leak ? ", allocated:" : "");
	for (size_t i = 0; i < MAX_FINDING_STACKS; i++) {
		const struct finding_stack *stack = &finding->stacks[i];

		if (stack->backtrace == NO_BACKTRACE)
			continue;
		if (!finding->is_leak)
			report_to(fd, "  %s%s%s:", stack->role, stack->allocator ? " by " : "",
				  stack->allocator ? stack->allocator : "");
		symbolize_backtrace(stack->backtrace, print_location, &fd);
	}
}

void suppressed_print(int fd, const struct suppressed_count *count)
{
	report_to(fd, "suppressed: %zu bytes in %zu block%s by leak:%.*s", count->bytes,
		  count->blocks, get_plural_suffix(count->blocks),
		  (int)(count->pattern.end - count->pattern.start), count->pattern.start);
}
