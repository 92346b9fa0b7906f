// SPDX-License-Identifier: MIT
/*
 * These are all the lines that glibc's malloc/mtrace-impl.c writes. Each but the
 * first may start with "@ CALLER", which ends in "[ADDRESS]" and may hold spaces.
 *
 *	= Start, = End
 *	+ ADDRESS SIZE		an allocation; the address is "(nil)" if it failed
 *	- ADDRESS		a free
 *	< ADDRESS		a realloc, always followed by
 *	> ADDRESS SIZE
 *	! ADDRESS SIZE		a realloc that failed
 *
 * glibc writes a line after the call, so one thread can log an address before
 * another has logged its release. A release therefore means the oldest block there.
 */
#include "cli/trace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/text.h"

#define MAX_LINE_BYTES (64 * KIB)
#define MAX_LIVE_BLOCKS (UINT32_MAX - 1)
#define BARE_RETURN "lines must end in LF or CRLF, not in CR alone"
#define NIL "(nil)"
#define UTF8_MARK "\xef\xbb\xbf"
#define UTF16_MARK "\xff\xfe"

struct text {
	const char *start, *end;
};

struct record {
	char sign;
	u64 address;
	u64 bytes;
	struct text caller;
};

static bool is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static void trim(struct text *text)
{
	while (text->start < text->end && is_space(*text->start))
		text->start++;
	while (text->start < text->end && is_space(text->end[-1]))
		text->end--;
}

static bool take_word(struct text *text, const char *word)
{
	size_t bytes = strlen(word);

	if ((size_t)(text->end - text->start) < bytes || strncasecmp(text->start, word, bytes) != 0)
		return false;
	text->start += bytes;
	return true;
}

static int hex_digit(char c)
{
	/* One more than each value. A table, because addresses defeat branch prediction. */
	static const u8 digits[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
		12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
	};

	return digits[(u8)c] - 1;
}

/* What "%p" or "%#lx" gives, after a space. Bare digits are refused: they may be decimal. */
static bool take_number(struct text *text, u64 *number)
{
	const char *at = text->start, *digits;
	u64 value = 0;

	*number = 0;
	trim(text);
	if (at == text->start || text->start == text->end)
		return false;
	at = text->start;
	if (text->end - at < 2 || at[0] != '0' || (at[1] != 'x' && at[1] != 'X'))
		return take_word(text, "0") || take_word(text, NIL);
	for (at = digits = at + 2; at < text->end && hex_digit(*at) >= 0 && !(value >> 60); at++)
		value = value << 4 | hex_digit(*at);
	*number = value;
	text->start = at;
	return at > digits;
}

/* It ends at the first ']' before a sign, so that two lines run together are refused. */
static bool take_caller(struct text *text, struct text *caller)
{
	const char *start = text->start + 1, *end;

	while ((end = memchr(text->start, ']', text->end - text->start))) {
		*caller = (struct text){ start, end + 1 };
		text->start = end + 1;
		trim(caller);
		trim(text);
		if (text->end - text->start > 1 && is_space(text->start[1]) &&
		    strchr("+-<>!", *text->start))
			return true;
	}
	return false;
}

/* Gives null, or what is wrong with a line that is trimmed and not empty. */
static const char *parse_record(struct text text, struct record *record)
{
	*record = (struct record){ .caller = { text.start, text.start } };
	if (*text.start == '@' && !take_caller(&text, &record->caller))
		return "expected '@ CALLER[ADDRESS]' and then an event";
	record->sign = *text.start++;
	switch (record->sign) {
	case '=':
		trim(&text);
		if (!take_word(&text, "Start") && !take_word(&text, "End"))
			return "expected '= Start' or '= End'";
		break;
	case '-':
	case '<':
		if (!take_number(&text, &record->address))
			return "expected an address such as 0x5a0";
		break;
	case '+':
	case '>':
	case '!':
		if (!take_number(&text, &record->address) || !take_number(&text, &record->bytes))
			return "expected an address and a size such as 0x5a0 0x20";
		break;
	default:
		return "not a line of an mtrace file, which starts with one of @ + - < > ! =";
	}
	return text.start < text.end ? "unexpected text at the end of the line" : NULL;
}

static bool damaged(struct trace *trace, const char *problem)
{
	return input_fail(trace->input, "line %" PRIu64 ": %s", trace->line, problem);
}

static bool has_bare_return(struct text line)
{
	trim(&line);
	return memchr(line.start, '\r', line.end - line.start);
}

/* Sets @whole if a newline ends it. */
static bool read_line(struct trace *trace, struct text *line, bool *whole)
{
	struct input *input = trace->input;
	char *newline;

	while (!(newline = memchr(input->start, '\n', input->end - input->start)) &&
	       (size_t)(input->end - input->start) <= MAX_LINE_BYTES && input_more(input))
		;
	if (input->error || input->start == input->end)
		return false;
	trace->line++;
	*whole = newline;
	*line = (struct text){ input->start, newline ? newline : input->end };
	input->start = newline ? newline + 1 : input->end;
	return (size_t)(line->end - line->start) <= MAX_LINE_BYTES ||
	       damaged(trace, has_bare_return(*line) ? BARE_RETURN : "longer than 64 KiB");
}

/* Whether the rest of the file is newlines, with which the library fills it ahead. */
static bool skip_filling(struct input *input)
{
	bool is_filled = false;

	do {
		for (; input->start < input->end; input->start++, is_filled = true)
			if (*input->start != '\n')
				return false;
	} while (input_more(input));
	return is_filled;
}

/* A program that dies leaves its last line cut anywhere, even inside a number. */
static bool read_record(struct trace *trace, struct record *record)
{
	const char *problem;
	struct text line;
	bool whole;

	do {
		if (!read_line(trace, &line, &whole)) {
			if (!trace->has_line)
				input_fail(trace->input, "the file is empty");
			return false;
		}
		trim(&line);
	} while (line.start == line.end);
	problem = parse_record(line, record);
	if (problem && has_bare_return(line))
		return damaged(trace, BARE_RETURN);
	if (problem && (!trace->has_line || (whole && !skip_filling(trace->input))))
		return damaged(trace, problem);
	trace->has_line = true;
	if (problem)
		trace->warning = "the last line is cut off, and was left out";
	else if (!whole && record->sign != '=')
		trace->warning = "the last line has no newline, and may be cut off";
	return !problem;
}

static void link_block(struct trace *trace, u64 address, u32 block)
{
	struct trace_block *blocks = trace->blocks.at;
	u64 newest = map_get(&trace->by_address, address);

	blocks[block].next = newest ? blocks[newest - 1].next : block;
	if (newest)
		blocks[newest - 1].next = block;
	map_set(&trace->by_address, address, block + 1);
}

static bool unlink_block(struct trace *trace, u64 address, u32 *block)
{
	struct trace_block *blocks = trace->blocks.at;
	u64 newest = map_take(&trace->by_address, address);

	if (!newest) {
		trace->unknown_frees += address != 0;
		return false;
	}
	*block = blocks[newest - 1].next;
	if (*block != newest - 1) {
		blocks[newest - 1].next = blocks[*block].next;
		map_set(&trace->by_address, address, newest);
	}
	return true;
}

static u32 new_block(struct trace *trace)
{
	if (trace->spare_blocks.count)
		return trace->spare_blocks.at[--trace->spare_blocks.count];
	array_add(&trace->blocks)->bytes = 0;
	return trace->blocks.count - 1;
}

/* Completes an event whose call and block are set. */
static bool apply(struct trace *trace, const struct record *record, struct trace_event *event)
{
	struct trace_block *block = &trace->blocks.at[event->block];

	if (record->bytes >> TRACE_SIZE_BITS ||
	    __builtin_add_overflow(trace->allocated_bytes, record->bytes, &trace->allocated_bytes))
		return damaged(trace, "no program can allocate so much");
	if (trace->blocks.count > MAX_LIVE_BLOCKS)
		return damaged(trace, "too many blocks are live");
	event->old_bytes = block->bytes;
	event->bytes = block->bytes = record->bytes;
	event->caller = record->caller.start;
	event->caller_bytes = record->caller.end - record->caller.start;
	if (event->call == TRACE_FREE)
		*array_add(&trace->spare_blocks) = event->block;
	else
		link_block(trace, record->address, event->block);
	trace->events++;
	return true;
}

static bool allocate(struct trace *trace, const struct record *record, struct trace_event *event)
{
	event->call = TRACE_ALLOC;
	event->block = new_block(trace);
	return apply(trace, record, event);
}

static bool resize(struct trace *trace, u64 old_address, struct trace_event *event)
{
	struct record record;

	if (!read_record(trace, &record)) {
		trace->warning = "the last realloc is cut off, and was left out";
		return false;
	}
	if (record.sign != '>' || !record.address)
		return damaged(trace, "expected '> ADDRESS SIZE' after '<'");
	if (!unlink_block(trace, old_address, &event->block))
		return allocate(trace, &record, event);
	event->call = TRACE_RESIZE;
	return apply(trace, &record, event);
}

bool trace_next(struct trace *trace, struct trace_event *event)
{
	struct record record;

	while (read_record(trace, &record)) {
		if (record.sign == '+' && record.address)
			return allocate(trace, &record, event);
		if (record.sign == '<')
			return resize(trace, record.address, event);
		if (record.sign == '>')
			return damaged(trace, "'>' with no '<' before it");
		if (record.sign == '-' && unlink_block(trace, record.address, &event->block)) {
			event->call = TRACE_FREE;
			return apply(trace, &record, event);
		}
		trace->failed_calls += record.sign == '+' || record.sign == '!';
	}
	return false;
}

void trace_open(struct trace *trace, struct input *input)
{
	struct text text = { input->start, input->end };

	*trace = (struct trace){ .input = input };
	if (take_word(&text, UTF8_MARK))
		input->start += strlen(UTF8_MARK);
	if (take_word(&text, UTF16_MARK))
		input_fail(input, "the text is in UTF-16: save it as UTF-8");
	if (input_is_binary(input))
		input_fail(input, "not a trace: it is binary");
}

char *trace_summary(const struct trace *trace)
{
	return format_text("trace of %" PRIu64 " events (frees of unknown blocks: %" PRIu64
			   ", failed calls: %" PRIu64 ")",
			   trace->events, trace->unknown_frees, trace->failed_calls);
}

void trace_close(struct trace *trace)
{
	map_free(&trace->by_address);
	free(trace->blocks.at);
	free(trace->spare_blocks.at);
}
