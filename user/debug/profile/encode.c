// SPDX-License-Identifier: MIT
/*
 * The fields of a protocol buffer may be in any order, so each string, function, mapping and
 * location is written on first use. The file contains its symbols, so reading it requires none of
 * the program's files.
 */
#include "debug/profile/encode.h"

#include <errno.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/pprof.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/loader.h"
#include "debug/runtime/output.h"

#define MAX_VARINT_BYTES 10
#define MAX_DIGITS 20
#define MAX_STRING_BYTES (16 * KIB)
#define NS_PER_MS 1000000
/* A flag above the id, in a value of encoder.locations. */
#define IS_MAIN (1ULL << 32)

/* Sized for the longest message, which is a sample. */
struct message {
	size_t bytes;
	u8 data[(BACKTRACE_MAX_DEPTH + 2 * SAMPLE_TYPES) * MAX_VARINT_BYTES];
};

struct encoder {
	int fd;
	int error; /* the first errno, or 0 */
	struct map strings, functions, mappings,
		locations; /* from a key to its id, starting at 1 */
	size_t buffered;
	u8 buffer[4 * MAX_STRING_BYTES];
};

static struct message *clear_message(struct message *message)
{
	message->bytes = 0;
	return message;
}

static void add_varint(struct message *message, u64 number)
{
	for (; number >= VARINT_MORE; number >>= VARINT_BITS)
		message->data[message->bytes++] = number | VARINT_MORE;
	message->data[message->bytes++] = number;
}

static void add_number(struct message *message, u32 field, u64 number)
{
	add_varint(message, field << WIRE_TYPE_BITS | WIRE_NUMBER);
	add_varint(message, number);
}

static void add_header(struct message *message, u32 field, size_t bytes)
{
	add_varint(message, field << WIRE_TYPE_BITS | WIRE_BYTES);
	add_varint(message, bytes);
}

static void add_message(struct message *message, u32 field, const struct message *inner)
{
	add_header(message, field, inner->bytes);
	memcpy(message->data + message->bytes, inner->data, inner->bytes);
	message->bytes += inner->bytes;
}

static void flush_buffer(struct encoder *encoder)
{
	if (!encoder->error && !output_write(encoder->fd, encoder->buffer, encoder->buffered))
		encoder->error = errno;
	encoder->buffered = 0;
}

static void put_raw(struct encoder *encoder, const void *data, size_t bytes)
{
	if (bytes > sizeof(encoder->buffer) - encoder->buffered)
		flush_buffer(encoder);
	memcpy(encoder->buffer + encoder->buffered, data, bytes);
	encoder->buffered += bytes;
}

static void put_number(struct encoder *encoder, u32 field, u64 number)
{
	struct message message;

	add_number(clear_message(&message), field, number);
	put_raw(encoder, message.data, message.bytes);
}

static void put_bytes(struct encoder *encoder, u32 field, const void *data, size_t bytes)
{
	struct message header;

	add_header(clear_message(&header), field, bytes);
	put_raw(encoder, header.data, header.bytes);
	put_raw(encoder, data, bytes);
}

static void put_message(struct encoder *encoder, u32 field, const struct message *message)
{
	put_bytes(encoder, field, message->data, message->bytes);
}

/* Inserts the new @key into @map. Returns its value: the next id, ORed with @flags. */
static u64 assign_id(struct encoder *encoder, struct map *map, u64 key, u64 flags)
{
	u64 value = (map->count + 1) | flags;

	if (internal_map_reserve(map))
		map_put(map, key, value);
	else
		encoder->error = ENOMEM;
	return value;
}

/* Returns the index of @text; 0 is the empty string. Hash collisions are ignored. */
static u32 intern_string(struct encoder *encoder, const char *text)
{
	size_t bytes = text ? strnlen(text, MAX_STRING_BYTES) : 0;
	u64 key = map_hash(text, bytes), number = map_get(&encoder->strings, key);

	if (number)
		return number - 1;
	put_bytes(encoder, PROFILE_STRING, text ? text : "", bytes);
	return assign_id(encoder, &encoder->strings, key, 0) - 1;
}

static u32 intern_function(struct encoder *encoder, const struct source_location *location)
{
	u32 name = intern_string(encoder, location->function),
	    file = intern_string(encoder, location->file);
	u32 id = map_get(&encoder->functions, map_pair(name, file));
	struct message message;

	if (id)
		return id;
	id = assign_id(encoder, &encoder->functions, map_pair(name, file), 0);
	add_number(clear_message(&message), FUNCTION_ID, id);
	add_number(&message, FUNCTION_NAME, name);
	add_number(&message, FUNCTION_SYSTEM_NAME, name);
	add_number(&message, FUNCTION_FILE, file);
	put_message(encoder, PROFILE_FUNCTION, &message);
	return id;
}

static u32 intern_mapping(struct encoder *encoder, uintptr_t pc, const char *path)
{
	struct dl_find_object module;
	struct message message;
	u32 id;

	if (!module_find(pc, &module))
		return 0;
	id = map_get(&encoder->mappings, (uintptr_t)module.dlfo_map_start);
	if (id)
		return id;
	id = assign_id(encoder, &encoder->mappings, (uintptr_t)module.dlfo_map_start, 0);
	add_number(clear_message(&message), MAPPING_ID, id);
	add_number(&message, MAPPING_START, (uintptr_t)module.dlfo_map_start);
	add_number(&message, MAPPING_LIMIT, (uintptr_t)module.dlfo_map_end);
	add_number(&message, MAPPING_FILE, intern_string(encoder, path));
	add_number(&message, MAPPING_HAS_FUNCTIONS, true);
	put_message(encoder, PROFILE_MAPPING, &message);
	return id;
}

/* Omits glibc's line numbers: its debug information takes longer to read than all the rest. */
static size_t symbolize_frame(uintptr_t return_address, struct source_location *locations)
{
	const char *name;

	symbolize_function(return_address, locations);
	name = locations->module ? basename(locations->module) : "";
	if (!strcmp(name, LIBC_SO) || !strcmp(name, LD_SO))
		return 1;
	return symbolize_address(return_address, locations);
}

/* Returns the location's id, ORed with IS_MAIN if it is in main. */
static u64 intern_location(struct encoder *encoder, uintptr_t return_address)
{
	u64 value = map_get(&encoder->locations, return_address);
	struct source_location locations[MAX_INLINE_DEPTH];
	struct message message, line;
	const char *outermost;
	size_t count;

	if (value)
		return value;
	count = symbolize_frame(return_address, locations);
	outermost = locations[count - 1].function;
	value = assign_id(encoder, &encoder->locations, return_address,
			  outermost && !strcmp(outermost, "main") ? IS_MAIN : 0);
	add_number(clear_message(&message), LOCATION_ID, (u32)value);
	add_number(&message, LOCATION_MAPPING,
		   intern_mapping(encoder, return_address - 1, locations->module));
	add_number(&message, LOCATION_ADDRESS, return_address - 1);
	for (size_t i = 0; i < count && (locations[i].function || locations[i].file); i++) {
		add_number(clear_message(&line), LINE_FUNCTION,
			   intern_function(encoder, &locations[i]));
		add_number(&line, LINE_NUMBER, locations[i].line);
		add_message(&message, LOCATION_LINE, &line);
	}
	put_message(encoder, PROFILE_LOCATION, &message);
	return value;
}

static void put_sample(struct encoder *encoder, const struct profile_site *site)
{
	struct message sample, nested;
	const uintptr_t *frames;
	size_t depth = depot_get_frames(site->backtrace, &frames);
	u64 location_value = 0;

	clear_message(&nested);
	/* Omit the callers of main, which are the same in every program. */
	for (size_t i = 0; i < depth && !(location_value & IS_MAIN); i++) {
		location_value = intern_location(encoder, frames[i]);
		add_varint(&nested, (u32)location_value);
	}
	add_message(clear_message(&sample), SAMPLE_LOCATION, &nested);
	clear_message(&nested);
	for (size_t i = 0; i < MEASURES; i++) {
		add_varint(&nested, site->counters.of[i].blocks);
		add_varint(&nested, site->counters.of[i].bytes);
	}
	add_message(&sample, SAMPLE_VALUE, &nested);
	add_number(clear_message(&nested), LABEL_KEY, intern_string(encoder, LABEL_SIZE));
	add_number(&nested, LABEL_NUMBER, 1ULL << site->bucket);
	add_message(&sample, SAMPLE_LABEL, &nested);
	put_message(encoder, PROFILE_SAMPLE, &sample);
}

static void put_type(struct encoder *encoder, u32 field, const char *name, const char *unit)
{
	struct message type;

	add_number(clear_message(&type), TYPE_NAME, intern_string(encoder, name));
	add_number(&type, TYPE_UNIT, intern_string(encoder, unit));
	put_message(encoder, field, &type);
}

static void put_header(struct encoder *encoder, const struct profile_snapshot *snapshot)
{
	u64 duration_ns = snapshot->duration_ms * NS_PER_MS;
	struct timespec now;

	intern_string(encoder, "");
	for (size_t i = 0; i < SAMPLE_TYPES; i++)
		put_type(encoder, PROFILE_SAMPLE_TYPE, sample_type_name(i),
			 i % 2 ? "bytes" : "count");
	put_number(encoder, PROFILE_DEFAULT_TYPE,
		   intern_string(encoder, sample_type_name(2 * MEASURE_LIVE + 1)));
	put_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
	put_number(encoder, PROFILE_PERIOD, snapshot->interval_bytes);
	clock_gettime(CLOCK_REALTIME, &now);
	put_number(encoder, PROFILE_TIME_NS,
		   now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec - duration_ns);
	put_number(encoder, PROFILE_DURATION_NS, duration_ns);
}

static void put_comments(struct encoder *encoder, const struct timeline *timeline)
{
	char text[sizeof(COMMENT_TIMELINE) + (TIMELINE_POINTS + 1) * (MAX_DIGITS + 1)];
	int length = sprintf(text, COMMENT_TIMELINE "%llu", 1ULL << timeline->shift);

	_Static_assert(sizeof(text) <= MAX_STRING_BYTES, "the timeline would be cut");
	for (size_t i = 0; i < timeline->count; i++)
		length += sprintf(text + length, " %" PRIu64, timeline->bytes[i]);
	put_number(encoder, PROFILE_COMMENT, intern_string(encoder, text));
	(void)snprintf(text, sizeof(text), COMMENT_PROCESS "%d %s", getpid(),
		       program_invocation_short_name);
	put_number(encoder, PROFILE_COMMENT, intern_string(encoder, text));
	/* Written last, so that its presence shows that the file is complete. */
	(void)sprintf(text, COMMENT_VERSION "%d", PROFILE_VERSION);
	put_number(encoder, PROFILE_COMMENT, intern_string(encoder, text));
}

int profile_encode(const struct profile_snapshot *snapshot, int fd)
{
	struct encoder encoder = { .fd = fd };

	put_header(&encoder, snapshot);
	for (size_t i = 0; i < snapshot->site_count; i++)
		put_sample(&encoder, &snapshot->sites[i]);
	put_comments(&encoder, &snapshot->timeline);
	flush_buffer(&encoder);
	internal_free(encoder.strings.entries);
	internal_free(encoder.functions.entries);
	internal_free(encoder.mappings.entries);
	internal_free(encoder.locations.entries);
	return encoder.error;
}
