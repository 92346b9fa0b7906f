// SPDX-License-Identifier: MIT
/* json-c copies every byte above 0x1f unchanged, whether or not it is valid or printable. */
#include "cli/json.h"

#include <stdlib.h>

#include "cli/text.h"

#define DELETE 0x7f
/* In UTF-8 the controls U+0080 to U+009F are this byte, and then their code point. */
#define C1_LEAD_BYTE 0xc2
#define LAST_C1_CONTROL 0x9f

struct json_object *json_create_string(const char *text)
{
	char *valid = copy_as_utf8(text);
	struct json_object *string = allocated(json_object_new_string(valid));

	free(valid);
	return string;
}

struct json_object *json_create_number(u64 number)
{
	return allocated(json_object_new_uint64(number));
}

struct json_object *json_set(struct json_object *object, const char *key, struct json_object *value)
{
	if (json_object_object_add_ex(object, key, allocated(value),
				      JSON_C_OBJECT_ADD_CONSTANT_KEY))
		allocated(NULL);
	return value;
}

struct json_object *json_append(struct json_object *array, struct json_object *value)
{
	if (json_object_array_add(array, allocated(value)))
		allocated(NULL);
	return value;
}

void json_print_and_free(struct json_object *value, int flags)
{
	const u8 *text = allocated((void *)json_object_to_json_string_ext(
		value, flags | JSON_C_TO_STRING_NOSLASHESCAPE));

	/* These characters occur only within strings, where an escape means the same. */
	for (; *text; text++)
		if (*text == C1_LEAD_BYTE && text[1] <= LAST_C1_CONTROL)
			printf("\\u%04x", *++text);
		else if (*text == '<' || *text == DELETE)
			printf("\\u%04x", *text);
		else
			putchar_unlocked(*text);
	putchar('\n');
	json_object_put(value);
}
