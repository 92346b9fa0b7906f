// SPDX-License-Identifier: MIT
/*
 * --report-format=sarif: SARIF 2.1.0. A file under the current directory gets a relative URI, which
 * code-review services resolve against the root of the repository.
 */
#include <karena/karena.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/findings/formats.h"
#include "cli/text.h"

#define ROOT_ID "SRCROOT"
#define URI_UNRESERVED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/"

/* The current directory, with a trailing slash; or NULL if it has been removed. */
static char *source_root;

static struct json_object *set_object(struct json_object *parent, const char *key)
{
	return json_set(parent, key, json_object_new_object());
}

/* Sets @key to an array of one object, and returns that object. */
static struct json_object *set_singleton(struct json_object *parent, const char *key)
{
	return json_append(json_set(parent, key, json_object_new_array()),
			   json_object_new_object());
}

/* SARIF gives braces and square brackets a meaning in a message: placeholders and links. */
static void set_message(struct json_object *parent, const char *key, const char *text)
{
	char *escaped = allocated(malloc(2 * strlen(text) + 1)), *cursor = escaped;

	for (; *text; text++) {
		if (strchr("{}[]", *text))
			*cursor++ = *text == '{' || *text == '}' ? *text : '\\';
		*cursor++ = *text;
	}
	*cursor = '\0';
	json_set(set_object(parent, key), "text", json_create_string(escaped));
	free(escaped);
}

static void set_uri(struct json_object *artifact, const char *path)
{
	char *uri = allocated(malloc(sizeof("file://") + 3 * strlen(path)));
	char *cursor = stpcpy(uri, *path == '/' ? "file://" : "");

	for (; *path; path++)
		cursor +=
			sprintf(cursor, strchr(URI_UNRESERVED, *path) ? "%c" : "%%%02X", (u8)*path);
	json_set(artifact, "uri", json_create_string(uri));
	free(uri);
}

/* Removes "." and ".." from the absolute @path, as an out-of-tree build has them. */
static void normalize_path(char *path)
{
	char *end = path;

	for (const char *name = path; *(name += strspn(name, "/"));) {
		size_t length = strcspn(name, "/");

		if (length == 2 && !strncmp(name, "..", 2)) {
			char *slash = memrchr(path, '/', end - path);

			end = slash ? slash : path;
		} else if (length != 1 || *name != '.') {
			*end++ = '/';
			end = (char *)memmove(end, name, length) + length;
		}
		name += length;
	}
	*(end == path ? end + 1 : end) = '\0';
}

static bool has_prefix(const char *text, const char *prefix)
{
	return prefix && !strncmp(text, prefix, strlen(prefix));
}

/* Returns @file in normal form, for the caller to free. It is relative if under source_root. */
static char *get_artifact_path(const char *file, bool *is_under_root)
{
	char *path = format_text("%s", file), *real_path = NULL, *result;
	const char *candidate = path;

	if (*path == '/')
		normalize_path(path);
	/* The compiler records the directory as the shell spelled it, with its symbolic links. */
	if (*path == '/' && !has_prefix(path, source_root) && (real_path = realpath(file, NULL)))
		candidate = real_path;
	*is_under_root = has_prefix(candidate, source_root);
	result = format_text("%s", *is_under_root ? candidate + strlen(source_root) : path);
	free(real_path);
	free(path);
	return result;
}

static void set_physical_location(struct json_object *location, const struct reported_frame *frame)
{
	struct json_object *physical = set_object(location, "physicalLocation");
	struct json_object *artifact = set_object(physical, "artifactLocation");
	bool is_under_root;
	char *path = get_artifact_path(frame->file ? frame->file : frame->module, &is_under_root);

	set_uri(artifact, path);
	if (is_under_root)
		json_set(artifact, "uriBaseId", json_create_string(ROOT_ID));
	if (frame->file && frame->line)
		json_set(set_object(physical, "region"), "startLine",
			 json_create_number(frame->line));
	free(path);
}

static void fill_location(struct json_object *location, const struct reported_frame *frame)
{
	if (frame->file || frame->module)
		set_physical_location(location, frame);
	if (frame->function) {
		struct json_object *logical = set_singleton(location, "logicalLocations");

		json_set(logical, "fullyQualifiedName", json_create_string(frame->function));
		json_set(logical, "kind", json_create_string("function"));
	}
}

static bool is_under_source_root(const char *file)
{
	bool is_under_root;

	free(get_artifact_path(file, &is_under_root));
	return is_under_root;
}

static bool is_system_path(const char *path)
{
	return path && (has_prefix(path, "/usr/") || has_prefix(path, "/lib"));
}

/* Higher for a frame that is likelier to be the user's own code; 0 if it has no location. */
static int rank_frame(const struct reported_frame *frame)
{
	if (frame->file && is_under_source_root(frame->file))
		return 3;
	if (frame->module && !is_system_path(frame->module) && !is_system_path(frame->file))
		return 2;
	return frame->file || frame->module;
}

/* Returns the innermost frame of the highest rank, or NULL. */
static const struct reported_frame *choose_frame(const struct reported_finding *finding)
{
	const struct reported_frame *best = NULL;
	int best_rank = 0;

	for (size_t i = 0; i < finding->stacks.count; i++)
		for (size_t j = 0; j < finding->stacks.at[i].frames.count; j++) {
			const struct reported_frame *frame = &finding->stacks.at[i].frames.at[j];
			int rank = rank_frame(frame);

			if (rank > best_rank) {
				best = frame;
				best_rank = rank;
			}
		}
	return best;
}

static void append_stack(struct json_object *stacks, const struct reported_stack *stack)
{
	struct json_object *object = json_append(stacks, json_object_new_object()), *frames;

	set_message(object, "message", stack->role);
	frames = json_set(object, "frames", json_object_new_array());
	for (size_t i = 0; i < stack->frames.count; i++) {
		const struct reported_frame *frame = &stack->frames.at[i];

		object = json_append(frames, json_object_new_object());
		fill_location(set_object(object, "location"), frame);
		if (frame->module)
			json_set(object, "module", json_create_string(frame->module));
	}
}

static void print_result(const struct reported_finding *finding, size_t index)
{
	struct json_object *result = allocated(json_object_new_object()), *stacks;
	const struct reported_frame *frame = choose_frame(finding);

	json_set(result, "ruleId", json_create_string(finding->kind->id));
	json_set(result, "ruleIndex", json_create_number(finding->kind - finding_kinds));
	json_set(result, "level", json_create_string("error"));
	set_message(result, "message", finding->message);
	if (frame)
		fill_location(set_singleton(result, "locations"), frame);
	stacks = json_set(result, "stacks", json_object_new_array());
	for (size_t i = 0; i < finding->stacks.count; i++)
		append_stack(stacks, &finding->stacks.at[i]);
	json_set(result, "properties", create_finding_properties(finding));
	if (index)
		putchar(',');
	json_print_and_free(result, JSON_C_TO_STRING_PLAIN);
}

static struct json_object *create_driver(void)
{
	struct json_object *driver = allocated(json_object_new_object()), *rules;

	json_set(driver, "name", json_create_string("karena"));
	json_set(driver, "version", json_create_string(KARENA_VERSION));
	rules = json_set(driver, "rules", json_object_new_array());
	for (const struct finding_kind *kind = finding_kinds; kind->id; kind++) {
		struct json_object *rule = json_append(rules, json_object_new_object());

		json_set(rule, "id", json_create_string(kind->id));
		set_message(rule, "shortDescription", kind->description);
	}
	return driver;
}

static struct json_object *create_base_uris(void)
{
	struct json_object *base_uris = allocated(json_object_new_object());

	if (source_root)
		set_uri(set_object(base_uris, ROOT_ID), source_root);
	return base_uris;
}

size_t print_findings_sarif(FILE *file, struct rule_counts *rules)
{
	char *directory = getcwd(NULL, 0);
	size_t count;

	if (directory)
		source_root = format_text("%s%s", directory, directory[1] ? "/" : "");
	free(directory);
	fputs("{\"$schema\":\"https://json.schemastore.org/sarif-2.1.0.json\",\"version\":\"2.1.0\","
	      "\"runs\":[{\"tool\":{\"driver\":",
	      stdout);
	json_print_and_free(create_driver(), JSON_C_TO_STRING_PLAIN);
	fputs("},\"originalUriBaseIds\":", stdout);
	json_print_and_free(create_base_uris(), JSON_C_TO_STRING_PLAIN);
	puts(",\"results\":[");
	count = findings_read(file, print_result, rules);
	fputs("],\"properties\":{\"suppressions\":", stdout);
	json_print_and_free(rule_counts_to_json(rules), JSON_C_TO_STRING_PLAIN);
	puts("}}]}");
	return count;
}
