// SPDX-License-Identifier: MIT
/* zlib does the reading, and passes on unchanged whatever is not compressed. */
#include "cli/input.h"

#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/text.h"

#define READ_BYTES (128 * KIB)
/* A profile has a field number or a length among so many bytes; a trace has "= Start". */
#define SHORT_PREFIX_BYTES 8
#define LONG_PREFIX_BYTES (4 * KIB)
/* The first byte of a trace: white space, a byte order mark or the start of a line. */
#define TRACE_FIRST_BYTES " \t\r\n\xef@+-<>!="

#define COMPRESSED_WITH(name, command) \
	"compressed with " name ", which karena cannot read; pipe it from `" command "`"
#define UNREADABLE(format) format ", which karena cannot read"
#define CONVERT_WITH_PPROF "; convert it with `pprof -proto PROGRAM FILE`"

/* None of these can start a trace, or a profile that a known tool writes. */
static const struct {
	const char *magic, *message;
} unsupported_formats[] = {
	{ "\x28\xb5\x2f\xfd", COMPRESSED_WITH("zstd", "zstd -dc") },
	{ "\xfd\x37zXZ", COMPRESSED_WITH("xz", "xz -dc") },
	{ "BZh", COMPRESSED_WITH("bzip2", "bzip2 -dc") },
	{ "\x04\x22\x4d\x18", COMPRESSED_WITH("lz4", "lz4 -dc") },
	{ "LZIP", COMPRESSED_WITH("lzip", "lzip -dc") },
	{ "\x1f\x9d", COMPRESSED_WITH("compress", "gzip -dc") },
	{ "\x1f\x8b", COMPRESSED_WITH("gzip twice", "gzip -dc") },
	{ "PK\x03\x04", UNREADABLE("a zip archive") "; extract it first" },
	{ "7z\xbc\xaf", UNREADABLE("a 7z archive") "; extract it first" },
	{ "heap profile:",
	  UNREADABLE("a heap profile in the text format of gperftools or Go") CONVERT_WITH_PPROF },
	{ "heap_v2/", UNREADABLE("a heap profile in jemalloc's own format") "; see karena(1)" },
	{ "--- symbol", UNREADABLE("the raw output of jeprof or gperftools' pprof") },
	{ "desc: ", UNREADABLE("the output of Valgrind's Massif") "; use ms_print" },
	{ "PERFILE2", UNREADABLE("a perf.data file") },
	{ "JAVA PROFILE ", UNREADABLE("a Java heap dump") },
	{ "\177ELF", UNREADABLE("an ELF program or core file") },
	{ "{", UNREADABLE("JSON") },
	{ "<!DOCTYPE html", UNREADABLE("an HTML page") },
};

static void check_format(struct input *input)
{
	for (size_t i = 0; i < ARRAY_SIZE(unsupported_formats); i++) {
		const char *magic = unsupported_formats[i].magic;

		if ((size_t)(input->end - input->start) >= strlen(magic) &&
		    !memcmp(input->start, magic, strlen(magic)))
			input_fail(input, "the file is %s", unsupported_formats[i].message);
	}
}

void input_open(struct input *input, const char *path)
{
	bool standard = !strcmp(path, "-");

	*input = (struct input){
		.name = standard ? "standard input" : path,
		.file = standard ? gzdopen(STDIN_FILENO, "r") : gzopen(path, "re"),
		.capacity = 2 * READ_BYTES,
	};
	if (!input->file)
		err(EXIT_FAILURE, "%s", input->name);
	input->start = input->end = input->buffer = allocated(malloc(input->capacity));
	input_more(input);
	check_format(input);
}

static void reserve_space(struct input *input)
{
	size_t kept = input->end - input->start;

	if (input->start != input->buffer)
		memmove(input->buffer, input->start, kept);
	if (kept + READ_BYTES > input->capacity) {
		input->capacity *= 2;
		input->buffer = allocated(realloc(input->buffer, input->capacity));
	}
	input->start = input->buffer;
	input->end = input->buffer + kept;
}

bool input_more(struct input *input)
{
	int bytes, status;

	reserve_space(input);
	bytes = gzread(input->file, input->end, READ_BYTES);
	if (bytes > 0) {
		input->end += bytes;
		return true;
	}
	gzerror(input->file, &status);
	if (status == Z_OK)
		return false;
	return input_fail(input, "%s",
			  status == Z_ERRNO ? strerror(errno) :
					      "the compressed data is damaged or cut off");
}

bool input_fail(struct input *input, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (!input->error && vasprintf(&input->error, format, args) < 0)
		input->error = allocated(NULL);
	va_end(args);
	return false;
}

bool input_is_binary(const struct input *input)
{
	size_t bytes = input->end - input->start;
	/* A caller's name in a trace can contain control characters too. */
	bool may_be_trace = bytes && strchr(TRACE_FIRST_BYTES, *input->start);

	bytes = min_size(bytes, may_be_trace ? SHORT_PREFIX_BYTES : LONG_PREFIX_BYTES);
	/* The null bytes of UTF-16 are part of its text. */
	if (bytes >= 2 &&
	    (!memcmp(input->start, "\xff\xfe", 2) || !memcmp(input->start, "\xfe\xff", 2)))
		return false;
	for (size_t i = 0; i < bytes; i++)
		if ((u8)input->start[i] < '\t')
			return true;
	return false;
}

bool input_is_compressed(const struct input *input)
{
	return !gzdirect(input->file);
}

void input_check(const struct input *input)
{
	if (input->error)
		errx(EXIT_FAILURE, "%s: %s", input->name, input->error);
}

void input_close(struct input *input)
{
	gzclose(input->file);
	free(input->buffer);
	free(input->error);
}
