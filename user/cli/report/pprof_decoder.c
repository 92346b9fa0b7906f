// SPDX-License-Identifier: MIT
/*
 * protobuf-c decodes a message in one piece, into many times its size. But any run of a
 * message's fields is itself a valid message, so this file finds the boundaries of the top-level
 * fields, and decodes one window of the input at a time. Fields may come in any order.
 */
#include "cli/report/pprof_decoder.h"

#include <assert.h>
#include <profile.pb-c.h>
#include <stdlib.h>

#define MAX_FILE_BYTES GIB
#define MAX_FIELD_BYTES (4 * MIB)
#define MAX_ENTRIES (16 * MIB)
#define MAX_SAMPLE_TYPES 64

bool pprof_fail_malformed(const struct pprof_file *file, const char *problem)
{
	return input_fail(file->input, "not a trace, and not a complete pprof profile: %s",
			  problem);
}

bool pprof_fail_limit(const struct pprof_file *file, const char *problem)
{
	return input_fail(file->input, "the profile is too large: %s", problem);
}

bool pprof_count_frames(struct pprof_file *file, size_t count)
{
	file->frame_count += count;
	return file->frame_count <= PPROF_MAX_FRAMES ||
	       pprof_fail_limit(file, "its stacks have over 256 million frames");
}

const char *pprof_get_string(const struct pprof_file *file, u64 index)
{
	if (index < file->string_offsets.count)
		return file->string_bytes.at + file->string_offsets.at[index];
	pprof_fail_malformed(file, "a string index is out of range");
	return "";
}

static void add_string(struct pprof_file *file, ProtobufCBinaryData string)
{
	*array_add(&file->string_offsets) = file->string_bytes.count;
	for (size_t i = 0; i < string.len; i++)
		*array_add(&file->string_bytes) = (char)string.data[i];
	*array_add(&file->string_bytes) = '\0';
}

static void add_mapping(struct pprof_file *file, const Pprof__Mapping *mapping)
{
	*array_add(&file->mappings) =
		(struct pprof_mapping){ mapping->path_index,
					mapping->start_address - mapping->file_offset };
	map_set(&file->mapping_ids, mapping->id, file->mappings.count);
}

static void add_function(struct pprof_file *file, const Pprof__Function *function)
{
	*array_add(&file->functions) =
		(struct pprof_function){ function->name_index, function->symbol_index,
					 function->file_index };
	map_set(&file->function_ids, function->id, file->functions.count);
}

/* Returns the index in file->locations for @id, which is assigned at its first mention. */
static size_t intern_location(struct pprof_file *file, u64 id)
{
	u64 found = map_get(&file->location_ids, id);

	if (found)
		return found - 1;
	*array_add(&file->locations) = (struct pprof_location){ 0 };
	map_set(&file->location_ids, id, file->locations.count);
	return file->locations.count - 1;
}

static void add_location(struct pprof_file *file, const Pprof__Location *location)
{
	size_t index = intern_location(file, location->id);

	assert(file->locations.at);
	if (file->locations.at[index].is_defined)
		pprof_fail_malformed(file, "two locations have the same id");
	file->locations.at[index] = (struct pprof_location){
		.mapping_id = location->mapping_id,
		.address = location->address,
		.first_line = file->lines.count,
		.line_count = location->n_lines,
		.is_defined = true,
	};
	for (size_t i = 0; i < location->n_lines; i++)
		*array_add(&file->lines) = (struct pprof_line){ location->lines[i]->function_id,
								location->lines[i]->number };
}

static void add_sample(struct pprof_file *file, const Pprof__Sample *sample)
{
	struct stack_table *table = file->table;
	size_t stack_offset = table->encoded.count;

	pprof_count_frames(file, sample->n_location_ids);
	for (size_t i = 0; i < sample->n_location_ids; i++)
		varint_append(&table->encoded,
			      table->locations.count +
				      intern_location(file, sample->location_ids[i]));
	varint_append(&file->samples, table->encoded.count - stack_offset);
	varint_append(&file->samples, sample->n_values);
	for (size_t i = 0; i < sample->n_values; i++)
		varint_append(&file->samples, sample->values[i]);
	varint_append(&file->samples, sample->n_labels);
	for (size_t i = 0; i < sample->n_labels; i++) {
		varint_append(&file->samples, sample->labels[i]->key_index);
		varint_append(&file->samples, sample->labels[i]->number);
	}
	file->sample_count++;
}

static struct pprof_value_type copy_value_type(const Pprof__ValueType *type)
{
	return (struct pprof_value_type){ type->name_index, type->unit_index };
}

static void add_fields(struct pprof_file *file, const Pprof__Profile *part)
{
	for (size_t i = 0; i < part->n_sample_types; i++)
		*array_add(&file->sample_types) = copy_value_type(part->sample_types[i]);
	for (size_t i = 0; i < part->n_samples; i++)
		add_sample(file, part->samples[i]);
	for (size_t i = 0; i < part->n_mappings; i++)
		add_mapping(file, part->mappings[i]);
	for (size_t i = 0; i < part->n_locations; i++)
		add_location(file, part->locations[i]);
	for (size_t i = 0; i < part->n_functions; i++)
		add_function(file, part->functions[i]);
	for (size_t i = 0; i < part->n_strings; i++)
		add_string(file, part->strings[i]);
	for (size_t i = 0; i < part->n_comment_indexes; i++)
		*array_add(&file->comment_indexes) = part->comment_indexes[i];
	if (part->period_type)
		file->period_type = copy_value_type(part->period_type);
	if (part->has_period)
		file->period = part->period;
	if (part->has_start_ns)
		file->start_ns = part->start_ns;
	if (part->has_duration_ns)
		file->duration_ns = part->duration_ns;
}

static void check_limits(const struct pprof_file *file)
{
	size_t entry_count = file->string_offsets.count + file->comment_indexes.count +
			     file->mappings.count + file->functions.count + file->lines.count +
			     file->locations.count + file->sample_count;

	if (entry_count > MAX_ENTRIES)
		pprof_fail_limit(file, "it has over 16 million strings, samples and other entries");
	if (file->sample_types.count > MAX_SAMPLE_TYPES)
		pprof_fail_limit(file, "it has over 64 sample types");
}

/* Returns false if the number does not end before @end, or within 64 bits. */
static bool parse_varint(const u8 **position, const u8 *end, u64 *number)
{
	*number = 0;
	for (unsigned int shift = 0; shift < 64 && *position < end; shift += VARINT_BITS) {
		u8 byte = *(*position)++;

		*number |= (u64)(byte & ~VARINT_MORE) << shift;
		if (!(byte & VARINT_MORE))
			return true;
	}
	return false;
}

/* Returns the length of the field at @start, or 0 if it is invalid or does not end by @end. */
static size_t measure_field(const struct pprof_file *file, const u8 *start, const u8 *end)
{
	const u8 *position = start;
	u64 key, value, payload_bytes = 0;

	if (!parse_varint(&position, end, &key))
		return 0;
	switch (key & low_bits(WIRE_TYPE_BITS)) {
	case WIRE_NUMBER:
		if (!parse_varint(&position, end, &value))
			return 0;
		break;
	case WIRE_BYTES:
		if (!parse_varint(&position, end, &payload_bytes))
			return 0;
		break;
	case WIRE_FIXED64:
		payload_bytes = sizeof(u64);
		break;
	case WIRE_FIXED32:
		payload_bytes = sizeof(u32);
		break;
	default:
		pprof_fail_malformed(file, "a field has an invalid wire type");
		return 0;
	}
	return payload_bytes <= (size_t)(end - position) ? position - start + payload_bytes : 0;
}

/* Consumes the complete fields in the input's window, and returns their length. */
static size_t decode_window(struct pprof_file *file)
{
	const u8 *start = (u8 *)file->input->start, *end = (u8 *)file->input->end;
	size_t bytes = 0, field_bytes;
	Pprof__Profile *part;

	while ((field_bytes = measure_field(file, start + bytes, end)))
		bytes += field_bytes;
	file->input->start += bytes;
	part = pprof__profile__unpack(NULL, bytes, start);
	if (!part) {
		pprof_fail_malformed(file, "a field is malformed");
		return bytes;
	}
	add_fields(file, part);
	pprof__profile__free_unpacked(part, NULL);
	check_limits(file);
	return bytes;
}

void pprof_decode(struct pprof_file *file, struct stack_table *table, struct input *input)
{
	size_t file_bytes = 0;

	*file = (struct pprof_file){ .input = input,
				     .table = table,
				     .first_stack_offset = table->encoded.count };
	do {
		file_bytes += decode_window(file);
		if (file_bytes > MAX_FILE_BYTES)
			pprof_fail_limit(file, "it is over 1 GiB");
		if ((size_t)(input->end - input->start) > MAX_FIELD_BYTES)
			pprof_fail_malformed(file, "a field is over 4 MiB");
	} while (!input->error && input_more(input));
	if (input->start != input->end)
		pprof_fail_malformed(file, "the last field is truncated");
}

void pprof_free(struct pprof_file *file)
{
	free(file->string_bytes.at);
	free(file->string_offsets.at);
	free(file->comment_indexes.at);
	free(file->sample_types.at);
	free(file->mappings.at);
	free(file->functions.at);
	free(file->lines.at);
	free(file->locations.at);
	free(file->samples.at);
	map_free(&file->mapping_ids);
	map_free(&file->function_ids);
	map_free(&file->location_ids);
}
