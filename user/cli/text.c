// SPDX-License-Identifier: MIT
/* A process chooses its own name and cgroup, so these may hold any bytes; here they stay text. */
#include "cli/text.h"

#include <err.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#define LAST_CODE_POINT 0x10ffff
#define REPLACEMENT "\xef\xbf\xbd"

void *allocated(void *memory)
{
	if (!memory)
		errx(EXIT_FAILURE, "out of memory");
	return memory;
}

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return allocated(text);
}

struct size_text size_text(uint64_t bytes)
{
	const char *unit = "KMGTPE";
	double amount = (double)bytes / 1024;
	struct size_text size;

	if (bytes < 1024) {
		snprintf(size.text, sizeof(size.text), "%" PRIu64 "B", bytes);
		return size;
	}
	/* Stop short of what would be rounded up to 1024.0. */
	while (amount >= 1023.95) {
		amount /= 1024;
		unit++;
	}
	snprintf(size.text, sizeof(size.text), "%.1f%c", amount, *unit);
	return size;
}

/* Returns the length of the first character. An invalid byte is one character, WEOF. */
static size_t decode(const char *text, wint_t *character)
{
	mbstate_t state = { 0 };
	wchar_t wide;
	ssize_t bytes = (ssize_t)mbrtowc(&wide, text, strnlen(text, MB_CUR_MAX), &state);

	*character = bytes > 0 && wide <= LAST_CODE_POINT ? (wint_t)wide : WEOF;
	return *character == WEOF ? 1 : bytes;
}

void print_visible(FILE *out, const char *text)
{
	wint_t character;

	for (size_t bytes; *text; text += bytes) {
		bytes = decode(text, &character);
		if (iswprint(character) && character != '\\')
			fprintf(out, "%.*s", (int)bytes, text);
		else
			for (size_t i = 0; i < bytes; i++)
				fprintf(out, "\\%03o", (unsigned char)text[i]);
	}
}

/* The stream is buffered by lines, so that no character is cut in two. */
static ssize_t write_visible(void *out, const char *data, size_t bytes)
{
	/* Not from malloc: the message may be that memory has run out. */
	char *rest = strndupa(data, bytes);

	while (rest) {
		print_visible(out, strsep(&rest, "\n"));
		fputs(rest ? "\n" : "", out);
	}
	fflush(out);
	return (ssize_t)bytes;
}

void make_stderr_visible(void)
{
	FILE *filter = fopencookie(stderr, "w", (cookie_io_functions_t){ .write = write_visible });

	setvbuf(stderr, NULL, _IOFBF, 0);
	stderr = allocated(filter);
	setlinebuf(stderr);
}

/* Returns the previous locale, for uselocale(). */
static locale_t use_utf8_locale(void)
{
	static locale_t utf8;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	if (!utf8)
		err(EXIT_FAILURE, "cannot load the locale C.UTF-8");
	return uselocale(utf8);
}

char *copy_as_utf8(const char *text)
{
	char *copy = allocated(malloc(strlen(text) * strlen(REPLACEMENT) + 1)), *end = copy;
	locale_t users = use_utf8_locale();
	wint_t character;

	for (size_t bytes; *text; text += bytes) {
		bytes = decode(text, &character);
		end = character == WEOF ? stpcpy(end, REPLACEMENT) : mempcpy(end, text, bytes);
	}
	*end = '\0';
	uselocale(users);
	return copy;
}

void print_label_value(const char *text)
{
	locale_t users = use_utf8_locale();
	wint_t character;

	putchar('"');
	for (size_t bytes; *text; text += bytes) {
		bytes = decode(text, &character);
		if (character == '\n')
			fputs("\\n", stdout);
		else if (character == WEOF || iswcntrl(character))
			fputs(REPLACEMENT, stdout);
		else if (character == '"' || character == '\\')
			printf("\\%c", *text);
		else
			fwrite(text, 1, bytes, stdout);
	}
	putchar('"');
	uselocale(users);
}
