// SPDX-License-Identifier: MIT
/*
 * A line is built in a mapping of its own, which needs no lock. One write() with O_APPEND then
 * keeps it from interleaving with the lines of other processes.
 */
#include "debug/finding/json.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "arena/os.h"
#include "base/report.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/finding/limits.h"
#include "debug/runtime/output.h"

/* A longer name or path is truncated. */
#define MAX_STRING_BYTES (4 * KIB)
/* The most that one frame takes: three strings, in which an escape has six bytes, and its keys. */
#define MAX_FRAME_BYTES (20 * MAX_STRING_BYTES)

struct line {
	char *text; /* MAX_FINDING_LINE_BYTES */
	size_t bytes;
	const char *separator; /* precedes the next frame */
};

PRINTF(2) static void append_format(struct line *line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	line->bytes += vsnprintf(line->text + line->bytes, MAX_FINDING_LINE_BYTES - line->bytes,
				 format, arguments);
	va_end(arguments);
}

static void append_text(struct line *line, const char *key, const char *text, size_t bytes)
{
	append_format(line, ",\"%s\":\"", key);
	for (const char *end = text + min_size(bytes, MAX_STRING_BYTES); text < end; text++)
		if ((u8)*text < ' ' || *text == '"' || *text == '\\')
			append_format(line, "\\u%04x", *text);
		else
			line->text[line->bytes++] = *text;
	append_format(line, "\"");
}

/* Omits @key if @text is NULL. */
static void append_string(struct line *line, const char *key, const char *text)
{
	if (text)
		append_text(line, key, text, strlen(text));
}

/* Ends the stack early if the line is nearly full. */
static bool append_frame(const struct source_location *location, void *context)
{
	struct line *line = context;
	char path[PATH_MAX];

	if (line->bytes > MAX_FINDING_LINE_BYTES - 2 * MAX_FRAME_BYTES)
		return false;
	append_format(line, "%s{\"offset\":%lu", line->separator, location->offset);
	line->separator = ",";
	append_string(line, "module", location->module);
	append_string(line, "function", location->function);
	append_string(line, "file", location_get_path(location, path));
	if (location->file && location->line > 0)
		append_format(line, ",\"line\":%d", location->line);
	append_format(line, "}");
	return !location_is_main(location);
}

static void append_stacks(struct line *line, const struct finding_stack *stacks)
{
	const char *separator = "";

	append_format(line, ",\"stacks\":[");
	for (const struct finding_stack *stack = stacks; stack < stacks + MAX_FINDING_STACKS;
	     stack++) {
		if (stack->backtrace == NO_BACKTRACE)
			continue;
		append_format(line, "%s{\"role\":\"%s\",\"frames\":[", separator, stack->role);
		separator = ",";
		line->separator = "";
		symbolize_backtrace(stack->backtrace, append_frame, line);
		append_format(line, "]}");
	}
	append_format(line, "]");
}

/* The leading newline ends a line that another process left incomplete. */
static bool begin_line(struct line *line)
{
	*line = (struct line){ .text = os_map(MAX_FINDING_LINE_BYTES, page_bytes, 0, -1) };
	if (line->text)
		append_format(line, "\n{\"pid\":%d", getpid());
	return line->text;
}

static bool write_and_release_line(struct line *line, const char *path)
{
	int fd = os_open(path, O_WRONLY | O_APPEND);
	bool is_written;

	append_format(line, "}\n");
	is_written = fd >= 0 && output_write(fd, line->text, line->bytes);
	if (fd >= 0)
		os_close(fd);
	os_unmap(line->text, MAX_FINDING_LINE_BYTES);
	return is_written;
}

static void append_counts(struct line *line, size_t bytes, size_t blocks)
{
	if (blocks)
		append_format(line, ",\"bytes\":%zu,\"blocks\":%zu", bytes, blocks);
}

bool finding_append_json(const char *path, const struct finding *finding)
{
	struct line line;

	if (!begin_line(&line))
		return false;
	append_string(&line, "program", program_invocation_short_name);
	append_format(&line, ",\"kind\":\"");
	for (const char *cursor = finding->kind; *cursor; cursor++)
		append_format(&line, "%c", *cursor == ' ' ? '-' : *cursor);
	append_format(&line, "\"");
	append_string(&line, "message", finding->message);
	append_counts(&line, finding->bytes, finding->blocks);
	append_stacks(&line, finding->stacks);
	return write_and_release_line(&line, path);
}

bool suppressed_append_json(const char *path, const struct suppressed_count *count)
{
	struct line line;

	if (!begin_line(&line))
		return false;
	append_text(&line, "rule", count->pattern.start, count->pattern.end - count->pattern.start);
	append_counts(&line, count->bytes, count->blocks);
	return write_and_release_line(&line, path);
}
