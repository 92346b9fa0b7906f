// SPDX-License-Identifier: MIT
/* --report-format=json; docs/debugging.md lists the keys. */
#include "cli/findings/formats.h"
#include "cli/text.h"

static void set_optional_string(struct json_object *object, const char *key, const char *text)
{
	if (text)
		json_set(object, key, json_create_string(text));
}

struct json_object *create_finding_properties(const struct reported_finding *finding)
{
	struct json_object *object = allocated(json_object_new_object());

	if (finding->pid)
		json_set(object, "pid", json_create_number(finding->pid));
	set_optional_string(object, "program", finding->program);
	if (finding->blocks) {
		json_set(object, "bytes", json_create_number(finding->bytes));
		json_set(object, "blocks", json_create_number(finding->blocks));
	}
	return object;
}

static void append_stack(struct json_object *stacks, const struct reported_stack *stack)
{
	struct json_object *object = json_append(stacks, json_object_new_object()), *frames;

	json_set(object, "role", json_create_string(stack->role));
	frames = json_set(object, "frames", json_object_new_array());
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct reported_frame *frame = &stack->frames.at[i];

		object = json_append(frames, json_object_new_object());
		set_optional_string(object, "function", frame->function);
		set_optional_string(object, "file", frame->file);
		if (frame->line)
			json_set(object, "line", json_create_number(frame->line));
		set_optional_string(object, "module", frame->module);
		json_set(object, "offset", json_create_number(frame->offset));
	}
}

static void print_finding(const struct reported_finding *finding, size_t index)
{
	struct json_object *object = create_finding_properties(finding), *stacks;

	json_set(object, "kind", json_create_string(finding->kind->id));
	json_set(object, "message", json_create_string(finding->message));
	stacks = json_set(object, "stacks", json_object_new_array());
	for (size_t i = 0; i < finding->stacks.count; i++)
		append_stack(stacks, &finding->stacks.at[i]);
	if (index)
		putchar(',');
	json_print_and_free(object, JSON_C_TO_STRING_PLAIN);
}

size_t print_findings_json(FILE *file, struct rule_counts *rules)
{
	size_t count;

	puts("{\"version\":1,\"findings\":[");
	count = findings_read(file, print_finding, rules);
	fputs("],\"suppressions\":", stdout);
	json_print_and_free(rule_counts_to_json(rules), JSON_C_TO_STRING_PLAIN);
	puts("}");
	return count;
}
