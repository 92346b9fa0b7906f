// SPDX-License-Identifier: MIT
/*
 * The order of matching is LeakSanitizer's, which decides the rule that a leak is counted for:
 * frames from the innermost; in each, the module's path, and then the function and the source file
 * of each inlined call; for each of those names, the rules in the order of the file.
 */
#include "debug/leak/suppressions.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/report.h"
#include "base/system.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/leak/rules.h"
#include "debug/runtime/internal_alloc.h"

/* They point into the file's text, which is never freed. */
static struct text *patterns;
static size_t pattern_count;

/* Returns NULL, or the reason why @path was not read. */
static const char *read_file(const char *path, struct text *contents)
{
	int fd = os_open(path, O_RDONLY | O_NONBLOCK);
	char *text;
	long bytes;

	if (fd < 0)
		return strerrordesc_np(-fd);
	bytes = syscall(SYS_lseek, fd, 0, SEEK_END);
	text = (size_t)bytes <= MAX_RULES_FILE_BYTES ? internal_alloc(bytes, 1, false) : NULL;
	if (text && syscall(SYS_pread64, fd, text, bytes, 0) == bytes)
		*contents = (struct text){ text, text + bytes };
	os_close(fd);
	return contents->start ? NULL : "not a regular file of at most 1 MiB";
}

void suppressions_load(const char *path)
{
	struct rule_parser parser = {};
	const char *error = read_file(path, &parser.rest);

	if (error)
		return report("cannot read %s: %s", path, error);
	for (struct text pattern; parser.rest.start < parser.rest.end;) {
		struct text *grown;

		if (!rules_parse_next(&parser, &pattern)) {
			if (parser.error)
				report("%s:%zu: %s", path, parser.line_number, parser.error);
			parser.error = NULL;
			continue;
		}
		grown = internal_realloc(patterns, (pattern_count + 1) * sizeof(*patterns));
		if (!grown)
			return report("cannot read %s: out of memory", path);
		patterns = grown;
		patterns[pattern_count++] = pattern;
	}
}

/* Returns the index of the first rule that matches @name, or pattern_count. */
static size_t find_rule(const char *name)
{
	size_t index = 0;

	while (index < pattern_count && !rule_matches(patterns[index], name))
		index++;
	return index;
}

static bool match_location(const struct source_location *location, void *context)
{
	size_t *rule_index = context;
	char path[PATH_MAX];

	*rule_index = find_rule(location->module ? location->module : "<unknown module>");
	if (*rule_index == pattern_count)
		*rule_index = find_rule(location->function);
	if (*rule_index == pattern_count)
		*rule_index = find_rule(location_get_path(location, path));
	return *rule_index == pattern_count;
}

static bool try_suppress_site(struct leak_site *site, struct suppression_result *result)
{
	size_t rule_index = pattern_count;
	struct suppressed_count *count;

	symbolize_backtrace(site->backtrace, match_location, &rule_index);
	if (rule_index == pattern_count || !internal_map_reserve(&result->backtraces))
		return false;
	map_put(&result->backtraces, site->backtrace, true);
	count = &result->counts[rule_index];
	*count = (struct suppressed_count){ patterns[rule_index], count->bytes + site->bytes,
					    count->blocks + site->blocks };
	*site = (struct leak_site){};
	return true;
}

bool suppressions_apply(struct leak_scan *scan, struct suppression_result *result)
{
	bool has_suppressed = false, has_remaining = false;

	if (!pattern_count || scan->error)
		return false;
	if (!result->counts)
		result->counts = internal_alloc(pattern_count * sizeof(*result->counts), 1, true);
	if (!result->counts)
		return false;
	result->rule_count = pattern_count;
	for (struct leak_site *site = scan->sites; site < scan->sites + scan->site_count; site++) {
		if (site->blocks && try_suppress_site(site, result))
			has_suppressed = true;
		has_remaining |= site->blocks > 0;
	}
	return has_suppressed && has_remaining;
}

void suppression_result_release(struct suppression_result *result)
{
	internal_free(result->counts);
	internal_free(result->backtraces.entries);
}
