// SPDX-License-Identifier: MIT
#include "cli/findings/reader.h"

#include <err.h>
#include <json-c/json_tokener.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/text.h"
#include "debug/finding/limits.h"

const struct finding_kind finding_kinds[] = {
	{ "check-failed", "A check could not run" },
	{ "double-free", "A block was freed twice" },
	{ "indirect-leak", "Only leaked blocks point to a block" },
	{ "invalid-free", "The freed address is not the start of a block" },
	{ "leak", "Nothing points to a block" },
	{ "mismatched-free", "A block was freed with the wrong function or size" },
	{ "overflow", "An access past the end of a block" },
	{ "underflow", "An access before the start of a block" },
	{ "use-after-free", "An access to a freed block" },
	{ "wild-pointer", "An access to an invalid address" },
	{},
};

/* Returns NULL unless @object is an object whose @key has @type. */
static struct json_object *get_member(struct json_object *object, const char *key, json_type type)
{
	struct json_object *member = json_object_object_get(object, key);

	return json_object_is_type(member, type) ? member : NULL;
}

static const char *get_string(struct json_object *object, const char *key)
{
	return json_object_get_string(get_member(object, key, json_type_string));
}

static u64 get_number(struct json_object *object, const char *key)
{
	return json_object_get_uint64(get_member(object, key, json_type_int));
}

/* Returns NULL past the end of the array at @key, or if there is none. */
static struct json_object *get_element(struct json_object *object, const char *key, size_t index)
{
	struct json_object *array = get_member(object, key, json_type_array);

	return array ? json_object_array_get_idx(array, index) : NULL;
}

static const struct finding_kind *find_kind(const char *id)
{
	for (const struct finding_kind *kind = finding_kinds; id && kind->id; kind++)
		if (!strcmp(kind->id, id))
			return kind;
	return NULL;
}

static struct reported_stack parse_stack(struct json_object *object)
{
	const char *role = get_string(object, "role");
	struct reported_stack stack = { .role = role ? role : "" };

	for (struct json_object *frame;
	     (frame = get_element(object, "frames", stack.frames.count));)
		*array_add(&stack.frames) = (struct reported_frame){
			get_string(frame, "function"), get_string(frame, "file"),
			get_string(frame, "module"),   get_number(frame, "line"),
			get_number(frame, "offset"),
		};
	return stack;
}

/* @record is NULL if the line is not JSON. */
static struct reported_finding parse_finding(struct json_object *record)
{
	struct reported_finding finding = { .kind = find_kind(get_string(record, "kind")),
					    .message = get_string(record, "message"),
					    .program = get_string(record, "program"),
					    .pid = get_number(record, "pid"),
					    .bytes = get_number(record, "bytes"),
					    .blocks = get_number(record, "blocks") };

	if (!finding.kind || !finding.message)
		return (struct reported_finding){ .kind = find_kind("check-failed"),
						  .message =
							  "a process wrote a malformed finding" };
	for (struct json_object *stack;
	     (stack = get_element(record, "stacks", finding.stacks.count));) {
		struct reported_stack parsed = parse_stack(stack);

		*array_add(&finding.stacks) = parsed;
	}
	return finding;
}

static void visit_record(struct json_object *record, finding_fn *visit, size_t index)
{
	struct reported_finding finding = parse_finding(record);

	visit(&finding, index);
	for (size_t i = 0; i < finding.stacks.count; i++)
		free(finding.stacks.at[i].frames.at);
	free(finding.stacks.at);
}

/* Consumes a line, and at most *@remaining_bytes. Stores its start, and returns that length. */
static size_t read_line(FILE *file, off_t *remaining_bytes, char line[MAX_FINDING_LINE_BYTES])
{
	size_t length = 0;

	while (*remaining_bytes > 0) {
		int byte = getc_unlocked(file);

		*remaining_bytes = byte == EOF ? 0 : *remaining_bytes - 1;
		if (byte == EOF || byte == '\n')
			break;
		if (length < MAX_FINDING_LINE_BYTES - 1)
			line[length++] = (char)byte;
	}
	line[length] = '\0';
	return length;
}

/* Reads only the file's present size, since a process that has it open can go on appending. */
size_t findings_read(FILE *file, finding_fn *visit, struct rule_counts *rules)
{
	static char line[MAX_FINDING_LINE_BYTES];
	struct stat status;
	size_t count = 0;

	if (fstat(fileno(file), &status))
		err(EXIT_FAILURE, "cannot read the findings");
	for (off_t remaining_bytes = status.st_size; remaining_bytes > 0;) {
		struct json_object *record;

		if (!read_line(file, &remaining_bytes, line))
			continue;
		record = json_tokener_parse(line);
		if (get_string(record, "rule"))
			rule_counts_add(rules, get_string(record, "rule"),
					get_number(record, "bytes"), get_number(record, "blocks"));
		else if (visit)
			visit_record(record, visit, count++);
		else
			count++;
		json_object_put(record);
	}
	if (ferror(file))
		err(EXIT_FAILURE, "cannot read the findings");
	return count;
}
