// SPDX-License-Identifier: MIT
/* The syntax of the files in /proc/karena. */
#include "cli/procfile.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/device.h"
#include "cli/text.h"

static void open_stream(struct procfile *file, const char *path)
{
	*file = (struct procfile){ .path = path, .stream = fopen(path, "re") };
	if (!file->stream && errno == ENOENT)
		errx(EXIT_FAILURE, NOT_LOADED);
	if (!file->stream)
		err(EXIT_FAILURE, "%s", path);
}

/* A word may be empty: a process can have no name. */
static bool read_line(struct procfile *file, struct procfile_line *line)
{
	char *rest;

	if (getline(&line->text, &line->capacity, file->stream) < 0) {
		if (!feof(file->stream))
			err(EXIT_FAILURE, "%s", file->path);
		return false;
	}
	rest = line->text;
	rest[strcspn(rest, "\n")] = '\0';
	for (line->word_count = 0; rest && line->word_count < PROCFILE_MAX_COLUMNS;)
		line->words[line->word_count++] = strsep(&rest, " ");
	return true;
}

void procfile_open_table(struct procfile *file, const char *path)
{
	open_stream(file, path);
	if (!read_line(file, &file->header))
		errx(EXIT_FAILURE, "%s has no header", path);
}

void procfile_open_pairs(struct procfile *file, const char *path)
{
	open_stream(file, path);
	file->header = (struct procfile_line){ .words = { "key", "value" }, .word_count = 2 };
}

bool procfile_next(struct procfile *file)
{
	return read_line(file, &file->line);
}

static const char *find_word(const struct procfile *file, const char *column)
{
	for (size_t i = 0; i < file->header.word_count && i < file->line.word_count; i++)
		if (!strcmp(file->header.words[i], column))
			return file->line.words[i];
	errx(EXIT_FAILURE, "%s: a line has no %s", file->path, column);
}

uint64_t procfile_number(const struct procfile *file, const char *column)
{
	const char *word = find_word(file, column);
	char *end;
	uint64_t number = strtoull(word, &end, 10);

	if (end == word || *end)
		errx(EXIT_FAILURE, "%s: %s is not a number", file->path, column);
	return number;
}

char *procfile_text(const struct procfile *file, const char *column)
{
	const char *from = find_word(file, column);
	char *text = allocated(strdup(from)), *to = text;

	while (*from) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 |
				       (from[3] - '0'));
			from += strlen("\\ooo");
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
	return text;
}

void procfile_close(struct procfile *file)
{
	fclose(file->stream);
	free(file->header.text);
	free(file->line.text);
}
