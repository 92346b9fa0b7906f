/* SPDX-License-Identifier: MIT */
/* json-c for text that the tool does not trust. Each function exits if memory runs out. */
#ifndef KARENA_CLI_JSON_H
#define KARENA_CLI_JSON_H

#include <json-c/json_object.h>

#include "base/util.h"

/* Invalid UTF-8 in @text becomes U+FFFD. */
struct json_object *json_create_string(const char *text);
struct json_object *json_create_number(u64 number);

/* Each takes ownership of @value, which must not be null, and returns it. @key must be static. */
struct json_object *json_set(struct json_object *object, const char *key,
			     struct json_object *value);
struct json_object *json_append(struct json_object *array, struct json_object *value);

/*
 * Prints @value and a newline, and frees it; @flags are JSON_C_TO_STRING_*. '<' and all control
 * characters are escaped, so the output is safe in a terminal and in an HTML script element.
 */
void json_print_and_free(struct json_object *value, int flags);

#endif /* KARENA_CLI_JSON_H */
