// SPDX-License-Identifier: MIT
#include "base/parse.h"

#include <string.h>

#define MAX_DELAY_MS (24 * 60 * 60 * 1000)
#define MAX_FRACTION_SCALE 1000000

static bool is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

bool text_has_digit_first(struct text text)
{
	return text.start < text.end && *text.start >= '0' && *text.start <= '9';
}

struct text text_trim(const char *start, const char *end)
{
	while (start < end && is_space(*start))
		start++;
	while (start < end && is_space(end[-1]))
		end--;
	return (struct text){ start, end };
}

bool text_is(struct text text, const char *name)
{
	for (; text.start < text.end; text.start++, name++) {
		char c = *text.start;

		if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != *name)
			return false;
	}
	return !*name;
}

bool parse_word(struct text text, const struct word *words, u64 *value)
{
	while (words->name && !text_is(text, words->name))
		words++;
	*value = words->value;
	return words->name;
}

/* A decimal number, perhaps with a fraction, times one of @units. */
static bool parse_amount(struct text text, const struct word *units, u64 *amount)
{
	u64 whole = 0, fraction = 0, scale = 1, unit;

	if (!text_has_digit_first(text))
		return false;
	for (; text_has_digit_first(text); text.start++)
		if (__builtin_mul_overflow(whole, 10, &whole) ||
		    __builtin_add_overflow(whole, *text.start - '0', &whole))
			return false;
	if (text.start < text.end && *text.start == '.')
		for (text.start++; text_has_digit_first(text) && scale < MAX_FRACTION_SCALE;
		     text.start++) {
			fraction = fraction * 10 + (*text.start - '0');
			scale *= 10;
		}
	return parse_word(text_trim(text.start, text.end), units, &unit) &&
	       !__builtin_mul_overflow(whole, unit, &whole) &&
	       !__builtin_add_overflow(whole, fraction * unit / scale, amount);
}

static bool parse_size(struct text text, void *value)
{
	static const struct word units[] = {
		{ "", 1 },	     { "b", 1 },	   { "k", KIB },   { "kb", KIB },
		{ "kib", KIB },	     { "m", MIB },	   { "mb", MIB },  { "mib", MIB },
		{ "g", GIB },	     { "gb", GIB },	   { "gib", GIB }, { "t", KIB * GIB },
		{ "tb", KIB * GIB }, { "tib", KIB * GIB }, { NULL, 0 },
	};
	u64 bytes;

	if (!parse_amount(text, units, &bytes) || bytes > PTRDIFF_MAX)
		return false;
	*(size_t *)value = bytes;
	return true;
}

static bool parse_interval(struct text text, void *value)
{
	size_t bytes;

	if (!parse_size(text, &bytes) || !bytes || bytes > GIB)
		return false;
	*(size_t *)value = bytes;
	return true;
}

static bool parse_delay(struct text text, void *value)
{
	static const struct word units[] = {
		{ "", 1 }, { "ms", 1 }, { "s", 1000 }, { "min", 60000 }, { NULL, 0 },
	};
	u64 ms;

	if (!parse_amount(text, units, &ms) || ms > (u64)MAX_DELAY_MS)
		return false;
	*(u32 *)value = ms;
	return true;
}

static bool parse_count(struct text text, void *value)
{
	static const struct word units[] = { { "", 1 }, { NULL, 0 } };
	u64 count;

	if (!parse_amount(text, units, &count) || count > INT32_MAX)
		return false;
	*(u32 *)value = count;
	return true;
}

static bool parse_switch(struct text text, void *value)
{
	static const struct word words[] = {
		{ "0", 0 },  { "off", 0 }, { "no", 0 },	  { "false", 0 }, { "1", 1 },
		{ "on", 1 }, { "yes", 1 }, { "true", 1 }, { NULL, 0 },
	};
	u64 on;

	if (!parse_word(text, words, &on))
		return false;
	*(bool *)value = on;
	return true;
}

const struct option_type size_type = { parse_size, "a size such as 512M" };
const struct option_type interval_type = { parse_interval, "a size from 1 to 1G" };
const struct option_type delay_type = { parse_delay, "a time such as 250ms, up to a day" };
const struct option_type count_type = { parse_count, "a whole number" };
const struct option_type switch_type = { parse_switch, "0 or 1" };

bool parse_next_item(const char **list, struct option_item *item)
{
	while (*list && **list) {
		const char *end = *list + strcspn(*list, ",\n");
		struct text text = text_trim(*list, end);
		const char *equals = memchr(text.start, '=', text.end - text.start);

		*list = *end ? end + 1 : end;
		*item = (struct option_item){
			.text = text,
			.key = text_trim(text.start, equals ? equals : text.end),
			.value = text_trim(equals ? equals + 1 : text.end, text.end),
		};
		if (text.start < text.end)
			return true;
	}
	return false;
}
