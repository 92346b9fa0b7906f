// SPDX-License-Identifier: MIT
/*
 * A service that builds the DOM of each JSON document, deletes some members, serializes the rest,
 * and keeps one document in 8 in a cache of load->count. Tokens come from the seed, so that
 * scanning text does not dominate. A document is an array of load->sizes records.
 */
#include "models.h"

constexpr unsigned int MAX_DEPTH = 3;
constexpr size_t CACHED_PERIOD = 8;
constexpr size_t DELETED_PERIOD = 10;
constexpr size_t LONG_STRING_PERIOD = 50;

struct json_value {
	char *key; /* null in an array */
	char *text; /* null unless the value is a string */
	uint64_t number;
	struct json_value **children;
	size_t child_count;
};

struct output {
	char *data;
	size_t length, capacity;
};

static char *parse_string(uint64_t *seed, struct sizes lengths)
{
	size_t length = random_size(seed, lengths);
	char *text = memset(xmalloc(length + 1), 'a' + (int)(length % 26), length);

	text[length] = '\0';
	return text;
}

static struct json_value *parse_value(uint64_t *seed, unsigned int depth);

static struct json_value *parse_container(uint64_t *seed, unsigned int depth, size_t count,
					  bool is_object)
{
	struct json_value *parent = xcalloc(1, sizeof(*parent));
	size_t capacity = 0;

	while (parent->child_count < count) {
		char *key = is_object ? parse_string(seed, (struct sizes){ 3, 24 }) : nullptr;
		struct json_value *child = parse_value(seed, depth + 1);

		child->key = key;
		parent->children = reserve_item(parent->children, parent->child_count, &capacity,
						sizeof(void *));
		parent->children[parent->child_count++] = child;
	}
	/* The count is known at the closing bracket, where the parser trims the array. */
	if (count < capacity)
		parent->children = xrealloc(parent->children, count * sizeof(void *));
	return parent;
}

static struct json_value *parse_value(uint64_t *seed, unsigned int depth)
{
	size_t percentile = random_below(seed, 100);
	struct json_value *value;

	if (depth == 1 || (percentile < 20 && depth < MAX_DEPTH))
		return parse_container(seed, depth, random_size(seed, (struct sizes){ 2, 32 }),
				       depth == 1 || percentile < 12);
	value = xcalloc(1, sizeof(*value));
	if (percentile < 55)
		value->number = random_next(seed);
	else if (random_below(seed, LONG_STRING_PERIOD))
		value->text = parse_string(seed, (struct sizes){ 4, 64 });
	else
		value->text = parse_string(seed, (struct sizes){ 128, 4 * KIB });
	return value;
}

static void delete_value(struct json_value *value)
{
	if (!value)
		return;
	for (size_t i = 0; i < value->child_count; i++)
		delete_value(value->children[i]);
	xfree(value->children);
	xfree(value->text);
	xfree(value->key);
	xfree(value);
}

static void delete_random_members(struct json_value *record, uint64_t *seed)
{
	size_t kept_count = 0;

	for (size_t i = 0; i < record->child_count; i++)
		if (random_below(seed, DELETED_PERIOD))
			record->children[kept_count++] = record->children[i];
		else
			delete_value(record->children[i]);
	record->child_count = kept_count;
}

static void append_bytes(struct output *output, const void *data, size_t length)
{
	if (output->length + length > output->capacity) {
		output->capacity = 2 * (output->length + length);
		output->data = xrealloc(output->data, output->capacity);
	}
	memcpy(output->data + output->length, data, length);
	output->length += length;
}

static void serialize_value(const struct json_value *value, struct output *output)
{
	if (value->key)
		append_bytes(output, value->key, strlen(value->key));
	if (value->text)
		append_bytes(output, value->text, strlen(value->text));
	else
		append_bytes(output, &value->number, sizeof(value->number));
	for (size_t i = 0; i < value->child_count; i++)
		serialize_value(value->children[i], output);
}

uint64_t load_json_dom(const struct load *load, uint64_t seed)
{
	struct json_value **cache = xcalloc(load->count, sizeof(void *));
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		size_t record_count = random_size(&seed, load->sizes);
		struct json_value *document = parse_container(&seed, 0, record_count, false);
		struct output output = {};

		for (size_t i = 0; i < record_count; i++)
			delete_random_members(document->children[i], &seed);
		serialize_value(document, &output);
		checksum +=
			output.length + word_read(output.data, output.length - sizeof(checksum));
		xfree(output.data);
		if (step % CACHED_PERIOD) {
			delete_value(document);
		} else {
			size_t index = random_below(&seed, load->count);

			delete_value(cache[index]);
			cache[index] = document;
		}
	}
	for (size_t i = 0; i < load->count; i++)
		delete_value(cache[i]);
	xfree(cache);
	return checksum;
}
