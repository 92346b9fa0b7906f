// SPDX-License-Identifier: MIT
/*
 * Encodes a description on standard input as an uncompressed pprof profile. It shares no code
 * with the tool or the library. Each line is one of these, with fields separated by ';':
 *
 *	type;NAME;UNIT
 *	period;BYTES
 *	time;START_MS;DURATION_MS
 *	comment;TEXT
 *	sample;BLOCK_BYTES;VALUE VALUE...;FRAME;FRAME...
 *	random;COUNT;DEPTH;SHARED_DEPTH;VALUE VALUE...
 *
 * A FRAME is "FUNCTION" or "FUNCTION@FILE:LINE", innermost first. One that ends in '^' was inlined
 * into the next. BLOCK_BYTES of 0 omits the label. "random" adds COUNT samples with seeded stacks
 * of DEPTH frames, of which the outer SHARED_DEPTH are the same in all.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/check.h"
#include "lib/rng.h"

#define MAX_MESSAGE_BYTES 65536
#define RANDOM_LOCATIONS 10000
#define NS_PER_MS 1000000

struct message {
	size_t bytes;
	uint8_t data[MAX_MESSAGE_BYTES];
};

static struct message *clear_message(struct message *message)
{
	message->bytes = 0;
	return message;
}

static void add_varint(struct message *message, uint64_t number)
{
	do {
		CHECK(message->bytes < MAX_MESSAGE_BYTES);
		message->data[message->bytes++] = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
	} while (number >>= 7);
}

static void add_number(struct message *message, unsigned int field, uint64_t number)
{
	add_varint(message, field << 3);
	add_varint(message, number);
}

static void add_bytes(struct message *message, unsigned int field, const void *data, size_t bytes)
{
	add_varint(message, field << 3 | 2);
	add_varint(message, bytes);
	CHECK(bytes <= MAX_MESSAGE_BYTES - message->bytes);
	memcpy(message->data + message->bytes, data, bytes);
	message->bytes += bytes;
}

static void write_bytes(unsigned int field, const void *data, size_t bytes)
{
	struct message message;

	add_bytes(clear_message(&message), field, data, bytes);
	CHECK(fwrite(message.data, message.bytes, 1, stdout) == 1);
}

static void write_number(unsigned int field, uint64_t number)
{
	struct message message;

	add_number(clear_message(&message), field, number);
	CHECK(fwrite(message.data, message.bytes, 1, stdout) == 1);
}

/* Returns the string's index. */
static uint64_t write_string(const char *text)
{
	static uint64_t count;

	write_bytes(6, text, strlen(text));
	return count++;
}

static char *take_field(char **line, const char *separator)
{
	CHECK(*line);
	return strsep(line, separator);
}

static uint64_t take_number(char **line, const char *separator)
{
	return strtoull(take_field(line, separator), NULL, 10);
}

static void write_value_type(unsigned int field, const char *name, const char *unit)
{
	struct message type;

	add_number(clear_message(&type), 1, write_string(name));
	add_number(&type, 2, write_string(unit));
	write_bytes(field, type.data, type.bytes);
}

static void add_line(struct message *location, char *frame)
{
	static uint64_t function_id;
	struct message function, line;

	add_number(clear_message(&function), 1, ++function_id);
	add_number(&function, 2, write_string(take_field(&frame, "@")));
	add_number(clear_message(&line), 1, function_id);
	if (frame) {
		add_number(&function, 4, write_string(take_field(&frame, ":")));
		add_number(&line, 2, take_number(&frame, ":"));
	}
	write_bytes(5, function.data, function.bytes);
	add_bytes(location, 4, line.data, line.bytes);
}

/* Takes the frames of one location from *@frames, and returns its id. */
static uint64_t write_location(char **frames)
{
	static uint64_t location_id;
	struct message location;
	char *inline_mark;

	add_number(clear_message(&location), 1, ++location_id);
	add_number(&location, 3, 0x1000);
	do {
		char *frame = take_field(frames, ";");

		inline_mark = strchr(frame, '^');
		if (inline_mark)
			*inline_mark = '\0';
		add_line(&location, frame);
	} while (inline_mark);
	write_bytes(4, location.data, location.bytes);
	return location_id;
}

static void parse_values(struct message *values, char *text)
{
	clear_message(values);
	while (text)
		add_varint(values, take_number(&text, " "));
}

static void write_sample(const struct message *stack, const struct message *values,
			 uint64_t block_bytes)
{
	struct message sample, label;

	add_bytes(clear_message(&sample), 1, stack->data, stack->bytes);
	add_bytes(&sample, 2, values->data, values->bytes);
	if (block_bytes) {
		add_number(clear_message(&label), 1, write_string("bytes"));
		add_number(&label, 3, block_bytes);
		add_bytes(&sample, 3, label.data, label.bytes);
	}
	write_bytes(2, sample.data, sample.bytes);
}

static void write_described_sample(char *fields)
{
	uint64_t block_bytes = take_number(&fields, ";");
	struct message stack, values;

	parse_values(&values, take_field(&fields, ";"));
	clear_message(&stack);
	while (fields)
		add_varint(&stack, write_location(&fields));
	write_sample(&stack, &values, block_bytes);
}

static void write_random_samples(char *fields)
{
	uint64_t count = take_number(&fields, ";"), depth = take_number(&fields, ";");
	uint64_t shared_depth = take_number(&fields, ";"), first_id = 0;
	struct rng rng = { 1 };
	struct message stack, values;

	parse_values(&values, take_field(&fields, ";"));
	for (int i = 0; i < RANDOM_LOCATIONS; i++) {
		char frame[128], *frames = frame;

		(void)snprintf(frame, sizeof(frame), "handler_%d@src/module_%d.c:%d", i, i / 50, i);
		first_id = write_location(&frames) - i;
	}
	while (count--) {
		clear_message(&stack);
		/* Each level has two functions of its own to choose from. */
		for (uint64_t level = depth; level--;)
			add_varint(&stack,
				   first_id + (2 * level * 37 +
					       (level < shared_depth ? 0 : rng_below(&rng, 2))) %
						      RANDOM_LOCATIONS);
		write_sample(&stack, &values, 0);
	}
}

static void write_line(char *fields)
{
	const char *keyword = take_field(&fields, ";");

	if (!strcmp(keyword, "type")) {
		const char *name = take_field(&fields, ";");

		write_value_type(1, name, take_field(&fields, ";"));
	} else if (!strcmp(keyword, "period")) {
		write_value_type(11, "space", "bytes");
		write_number(12, take_number(&fields, ";"));
	} else if (!strcmp(keyword, "time")) {
		write_number(9, take_number(&fields, ";") * NS_PER_MS);
		write_number(10, take_number(&fields, ";") * NS_PER_MS);
	} else if (!strcmp(keyword, "comment")) {
		write_number(13, write_string(take_field(&fields, "\n")));
	} else if (!strcmp(keyword, "random")) {
		write_random_samples(fields);
	} else {
		CHECK(!strcmp(keyword, "sample"));
		write_described_sample(fields);
	}
}

int main(void)
{
	size_t capacity = 0;
	char *line = NULL;

	write_string("");
	while (getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		write_line(line);
	}
	free(line);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
