/* SPDX-License-Identifier: MIT */
/*
 * The syntax of a suppression file, which is LeakSanitizer's: lines of "leak:PATTERN", and comments
 * that start with '#'. The tool links this too. Nothing here allocates.
 */
#ifndef KARENA_DEBUG_LEAK_RULES_H
#define KARENA_DEBUG_LEAK_RULES_H

#include "base/parse.h"

#define MAX_RULES_FILE_BYTES MIB
#define MAX_PATTERN_BYTES (4 * KIB)

struct rule_parser {
	struct text rest; /* the unparsed part of the file */
	size_t line_number; /* of the last line that was parsed; start with 0 */
	const char *error; /* NULL, or what is wrong with that line */
};

/* Stores the next rule's *@pattern. Returns false at the end of the file, or on an error. */
bool rules_parse_next(struct rule_parser *parser, struct text *pattern);

/*
 * @pattern matches a substring of @name, which may be NULL. In it '*' matches any text, a leading
 * '^' the start of @name, and '$' its end.
 */
bool rule_matches(struct text pattern, const char *name);

#endif /* KARENA_DEBUG_LEAK_RULES_H */
