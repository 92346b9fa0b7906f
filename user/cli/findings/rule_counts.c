// SPDX-License-Identifier: MIT
#include "cli/findings/rule_counts.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"
#include "debug/leak/rules.h"

static struct rule_count *get_count(struct rule_counts *rules, const char *pattern, size_t bytes)
{
	u32 index = strings_add(&rules->patterns, pattern, bytes);

	if (index == rules->counts.count)
		*array_add(&rules->counts) = (struct rule_count){};
	return &rules->counts.at[index];
}

/* Each process reads the file for itself, so it cannot be a pipe. */
static struct text read_rules(const char *path)
{
	static char text[MAX_RULES_FILE_BYTES];
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat file;
	ssize_t bytes;

	if (fd < 0 || fstat(fd, &file))
		err(EXIT_FAILURE, "cannot read %s", path);
	if (!S_ISREG(file.st_mode) || (size_t)file.st_size > sizeof(text))
		errx(EXIT_FAILURE, "%s is not a regular file of at most 1 MiB", path);
	bytes = read(fd, text, sizeof(text));
	if (bytes < 0)
		err(EXIT_FAILURE, "cannot read %s", path);
	close(fd);
	return (struct text){ text, text + bytes };
}

void rule_counts_load(struct rule_counts *rules, const char *path)
{
	struct rule_parser parser = { .rest = read_rules(path) };

	for (struct text pattern; rules_parse_next(&parser, &pattern);)
		get_count(rules, pattern.start, pattern.end - pattern.start);
	if (parser.error)
		errx(EXIT_FAILURE, "%s:%zu: %s", path, parser.line_number, parser.error);
}

void rule_counts_add(struct rule_counts *rules, const char *pattern, u64 bytes, u64 blocks)
{
	struct rule_count *count = get_count(rules, pattern, strlen(pattern));

	count->bytes += bytes;
	count->blocks += blocks;
}

struct json_object *rule_counts_to_json(const struct rule_counts *rules)
{
	struct json_object *array = allocated(json_object_new_array());

	for (size_t i = 0; i < rules->counts.count; i++) {
		struct json_object *object = json_append(array, json_object_new_object());
		char *rule = format_text("leak:%s", rules->patterns.list.at[i].text);

		json_set(object, "rule", json_create_string(rule));
		json_set(object, "bytes", json_create_number(rules->counts.at[i].bytes));
		json_set(object, "blocks", json_create_number(rules->counts.at[i].blocks));
		free(rule);
	}
	return array;
}
