// SPDX-License-Identifier: MIT
#include "debug/leak/rules.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static struct text take_line(struct rule_parser *parser)
{
	const char *start = parser->rest.start, *end = parser->rest.end;
	const char *newline = memchr(start, '\n', end - start);
	size_t mark_bytes = strlen(BYTE_ORDER_MARK);

	/* On any line, since files get concatenated. */
	if ((size_t)(end - start) >= mark_bytes && !memcmp(start, BYTE_ORDER_MARK, mark_bytes))
		start += mark_bytes;
	parser->rest.start = newline ? newline + 1 : end;
	parser->line_number++;
	return text_trim(start, parser->rest.start);
}

/* Returns NULL, or what is wrong with @line. */
static const char *parse_rule(struct text line, struct text *pattern)
{
	const char *colon = memchr(line.start, ':', line.end - line.start);

	if (memchr(line.start, '\0', line.end - line.start))
		return "contains a null byte; save the file as UTF-8";
	if (!colon || !text_is(text_trim(line.start, colon), "leak"))
		return "expected leak:PATTERN";
	*pattern = text_trim(colon + 1, line.end);
	if (pattern->start == pattern->end)
		return "the pattern is empty";
	if (memchr(pattern->start, '\r', pattern->end - pattern->start))
		return "contains a carriage return; lines must end with LF or CRLF";
	if ((size_t)(pattern->end - pattern->start) > MAX_PATTERN_BYTES)
		return "the pattern is longer than 4096 bytes";
	return NULL;
}

bool rules_parse_next(struct rule_parser *parser, struct text *pattern)
{
	while (parser->rest.start < parser->rest.end) {
		struct text line = take_line(parser);

		if (line.start == line.end || *line.start == '#')
			continue;
		parser->error = parse_rule(line, pattern);
		return !parser->error;
	}
	return false;
}

/*
 * As in LeakSanitizer, each literal takes its first occurrence and there is no backtracking, so
 * "ab$" does not match "abab". Whatever follows a '$' is ignored.
 */
bool rule_matches(struct text pattern, const char *name)
{
	const char *dollar = memchr(pattern.start, '$', pattern.end - pattern.start);
	const char *end = dollar ? dollar : pattern.end, *literal = pattern.start;
	bool is_anchored = *literal == '^';

	if (!name || !*name)
		return false;
	for (literal += is_anchored;; is_anchored = false) {
		const char *star = memchr(literal, '*', end - literal);
		size_t bytes = (star ? star : end) - literal;
		const char *found = memmem(name, strlen(name), literal, bytes);

		if (!found || (is_anchored && found != name))
			return false;
		name = found + bytes;
		if (!star)
			return !dollar || !*name || (end > pattern.start && end[-1] == '*');
		literal = star + 1;
	}
}
