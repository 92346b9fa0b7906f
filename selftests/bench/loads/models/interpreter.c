// SPDX-License-Identifier: MIT
/*
 * An interpreter with reference counts: boxed numbers, immutable strings, lists, dicts, and a heap
 * frame for each call. Most objects die within a few instructions; those that are stored in one of
 * load->count globals live long. A container refers only to older objects, so there are no cycles.
 */
#include "models.h"

constexpr size_t MAX_STRING_BYTES = 400;
constexpr unsigned int MAX_NESTING = 2;
constexpr unsigned int MAX_CALL_DEPTH = 6;
constexpr size_t FIRST_DICT_CAPACITY = 8;

enum object_type {
	TYPE_NUMBER,
	TYPE_STRING,
	TYPE_LIST,
	TYPE_DICT
};

struct object {
	uint32_t reference_count;
	uint16_t type, nesting;
	uint64_t hash;
};

struct string {
	struct object header;
	size_t length;
	char text[];
};

/* A dict's items are key-value pairs, with linear probing and a null key in each unused pair. */
struct container {
	struct object header;
	size_t length, capacity;
	struct object **items;
};

struct frame {
	size_t local_count;
	struct object *locals[];
};

struct interpreter {
	struct object **globals;
	size_t global_count;
	uint64_t seed, checksum;
};

static void *create_object(enum object_type type, size_t bytes, uint64_t hash)
{
	struct object *object = xmalloc(bytes);

	*object = (struct object){ .reference_count = 1, .type = type, .hash = hash };
	return object;
}

static struct object *create_number(uint64_t value)
{
	return create_object(TYPE_NUMBER, sizeof(struct object), value);
}

static struct object *create_string(size_t length, uint64_t hash)
{
	struct string *string = create_object(TYPE_STRING, sizeof(*string) + length, hash);

	string->length = length;
	memset(string->text, (uint8_t)hash, length);
	return &string->header;
}

static struct container *create_container(enum object_type type)
{
	struct container *container = create_object(type, sizeof(*container), 0);

	*container = (struct container){ .header = container->header };
	return container;
}

static struct object *retain_object(struct object *object)
{
	object->reference_count++;
	return object;
}

static void release_object(struct object *object)
{
	if (!object || --object->reference_count)
		return;
	if (object->type == TYPE_LIST || object->type == TYPE_DICT) {
		struct container *container = (struct container *)object;
		size_t count =
			object->type == TYPE_LIST ? container->length : 2 * container->capacity;

		for (size_t i = 0; i < count; i++)
			release_object(container->items[i]);
		xfree(container->items);
	}
	xfree(object);
}

/* Takes over the caller's reference to @object. */
static void assign_variable(struct object **variable, struct object *object)
{
	release_object(*variable);
	*variable = object;
}

static struct object **pick_local(struct interpreter *state, struct frame *frame)
{
	return &frame->locals[random_below(&state->seed, frame->local_count)];
}

/* Returns a new reference for @container to hold: to a local, or to a value computed from it. */
static struct object *evaluate_item(struct interpreter *state, struct frame *frame,
				    struct container *container)
{
	struct object *local = *pick_local(state, frame);

	container->header.hash += local->hash;
	if (local->nesting >= MAX_NESTING || local->hash % 2)
		return create_number(local->hash + container->length);
	if (container->header.nesting <= local->nesting)
		container->header.nesting = local->nesting + 1;
	return retain_object(local);
}

static struct object *build_list(struct interpreter *state, struct frame *frame)
{
	struct container *list = create_container(TYPE_LIST);

	for (size_t count = random_size(&state->seed, (struct sizes){ 1, 32 }); count; count--) {
		struct object *item = evaluate_item(state, frame, list);

		list->items =
			reserve_item(list->items, list->length, &list->capacity, sizeof(void *));
		list->items[list->length++] = item;
	}
	return &list->header;
}

static void insert_pair(struct container *dict, struct object *key, struct object *value)
{
	size_t index = key->hash & (dict->capacity - 1);

	while (dict->items[2 * index])
		index = (index + 1) & (dict->capacity - 1);
	dict->items[2 * index] = key;
	dict->items[2 * index + 1] = value;
}

static void grow_dict(struct container *dict)
{
	struct container old = *dict;

	dict->capacity = old.capacity ? 2 * old.capacity : FIRST_DICT_CAPACITY;
	dict->items = xcalloc(2 * dict->capacity, sizeof(void *));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.items[2 * i])
			insert_pair(dict, old.items[2 * i], old.items[2 * i + 1]);
	xfree(old.items);
}

static struct object *build_dict(struct interpreter *state, struct frame *frame)
{
	struct container *dict = create_container(TYPE_DICT);

	for (size_t count = random_size(&state->seed, (struct sizes){ 1, 16 }); count; count--) {
		uint64_t hash = random_next(&state->seed);
		struct object *key = create_string(3 + hash % 16, hash);

		if (3 * dict->length >= 2 * dict->capacity)
			grow_dict(dict);
		insert_pair(dict, key, evaluate_item(state, frame, dict));
		dict->length++;
	}
	return &dict->header;
}

static size_t get_text_length(const struct object *object)
{
	return object->type == TYPE_STRING ? ((const struct string *)object)->length :
					     1 + object->hash % 20;
}

static struct object *call_function(struct interpreter *state, struct object *argument,
				    unsigned int depth);

/* Returns a new reference to the result of one random instruction. */
static struct object *execute_instruction(struct interpreter *state, struct frame *frame,
					  unsigned int depth)
{
	struct object *left = *pick_local(state, frame), *right = *pick_local(state, frame);
	struct object **global =
		&state->globals[random_skewed_index(&state->seed, state->global_count)];
	uint64_t hash = left->hash * 31 + right->hash + state->seed;
	size_t percentile = random_below(&state->seed, 100);

	state->checksum += hash;
	if (percentile < 50)
		return create_number(hash);
	if (percentile < 75)
		return create_string(
			(get_text_length(left) + get_text_length(right)) % MAX_STRING_BYTES, hash);
	if (percentile < 83)
		return build_list(state, frame);
	if (percentile < 89)
		return build_dict(state, frame);
	if (percentile < 94 && depth < MAX_CALL_DEPTH)
		return call_function(state, left, depth + 1);
	if (percentile < 97 || !*global)
		assign_variable(global, retain_object(left));
	return retain_object(*global);
}

static struct object *call_function(struct interpreter *state, struct object *argument,
				    unsigned int depth)
{
	size_t local_count = random_size(&state->seed, (struct sizes){ 2, 16 });
	struct frame *frame = xmalloc(sizeof(*frame) + local_count * sizeof(void *));
	struct object *result;

	frame->local_count = local_count;
	for (size_t i = 0; i < local_count; i++)
		frame->locals[i] = retain_object(argument);
	for (size_t i = 0; i < 2 * local_count; i++) {
		result = execute_instruction(state, frame, depth);
		assign_variable(pick_local(state, frame), result);
	}
	result = retain_object(*pick_local(state, frame));
	for (size_t i = 0; i < local_count; i++)
		release_object(frame->locals[i]);
	xfree(frame);
	return result;
}

uint64_t load_interpreter(const struct load *load, uint64_t seed)
{
	struct interpreter state = { xcalloc(load->count, sizeof(void *)), load->count, seed, 0 };

	for (size_t step = 0; step < load->steps; step++) {
		struct object *argument = create_number(step);

		release_object(call_function(&state, argument, 0));
		release_object(argument);
	}
	for (size_t i = 0; i < load->count; i++)
		release_object(state.globals[i]);
	xfree(state.globals);
	return state.checksum;
}
