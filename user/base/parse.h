// SPDX-License-Identifier: MIT
/* The syntax of "key=value,..." and of its values. It is ASCII, and parsing allocates nothing. */
#ifndef KARENA_BASE_PARSE_H
#define KARENA_BASE_PARSE_H

#include "base/util.h"

struct text {
	const char *start, *end;
};

struct option_item {
	struct text text, key, value;
};

/* A table of words ends with a null name. */
struct word {
	const char *name;
	u64 value;
};

struct option_type {
	bool (*parse)(struct text text, void *value); /* stores nothing if it fails */
	const char *expected;
};

extern HIDDEN const struct option_type size_type, interval_type; /* size_t */
extern HIDDEN const struct option_type delay_type, count_type; /* u32 */
extern HIDDEN const struct option_type switch_type; /* bool */

/* Takes the next item that is not empty from *@list, which may be NULL. False at the end. */
bool parse_next_item(const char **list, struct option_item *item);
bool parse_word(struct text text, const struct word *words, u64 *value);

struct text text_trim(const char *start, const char *end);
/* @name is in lower case, and @text in any. */
bool text_is(struct text text, const char *name);
bool text_has_digit_first(struct text text);

/* The precision with which a message quotes @text. */
static inline int text_get_quoted_length(struct text text)
{
	return (int)min_size(text.end - text.start, 80);
}

#endif /* KARENA_BASE_PARSE_H */
