// SPDX-License-Identifier: MIT
/* Reads KARENA_OPTIONS and glibc's malloc parameters, before libc has set up its locale. */
#include "base/options.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/report.h"

#define ALL_PATHS_BYTES (4 * PATH_MAX)

struct options options = {
	.delay_ms = 1000,
	.cache_bytes = 256 * MIB,
	.background = BACKGROUND_AUTO,
	.huge_pages = true,
	.sample_bytes = 128 * KIB,
	.mismatch = true,
	.frames = 8,
	.quarantine_bytes = 1 * MIB,
	.arena_max = OPTION_UNSET,
	.trim_threshold_bytes = OPTION_UNSET,
	.mmap_max = OPTION_UNSET,
	.malloc_check = OPTION_UNSET,
	.malloc_perturb = OPTION_UNSET,
};

/* A backslash and three octal digits stand for one byte, such as a comma. */
static char next_path_byte(struct text *text)
{
	const char *at = text->start;
	bool escaped = text->end - at >= 4 && *at == '\\';

	for (int i = 1; escaped && i < 4; i++)
		escaped = at[i] >= '0' && at[i] <= '7';
	text->start += escaped ? 4 : 1;
	return escaped ? (at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0') : *at;
}

/* A copy, and absolute: programs overwrite their environment, and change directory. */
static bool parse_path(struct text text, void *value)
{
	static char paths[ALL_PATHS_BYTES] SPARSE;
	static size_t used;
	size_t room = min_size(PATH_MAX, sizeof(paths) - used);
	char *path = paths + used;
	long length = 0;

	if (text.start == text.end)
		return false;
	if (*text.start != '/') {
		length = syscall(SYS_getcwd, path, room);
		if (length <= 0)
			return false;
		path[length - 1] = '/';
	}
	while (text.start < text.end && (size_t)length < room)
		path[length++] = next_path_byte(&text);
	if ((size_t)length == room)
		return false;
	path[length] = '\0';
	used += length + 1;
	*(const char **)value = path;
	return true;
}

static bool parse_background(struct text text, void *value)
{
	bool is_on = false;

	if (!text_is(text, "auto") && !switch_type.parse(text, &is_on))
		return false;
	*(enum background *)value = text_is(text, "auto") ? BACKGROUND_AUTO :
				    is_on		  ? BACKGROUND_ON :
							    BACKGROUND_OFF;
	return true;
}

static bool parse_backend(struct text text, void *value)
{
	static const struct word words[] = {
		{ "auto", BACKEND_AUTO },
		{ "device", BACKEND_DEVICE },
		{ "mmap", BACKEND_MMAP },
		{ NULL, 0 },
	};
	u64 backend;

	if (!parse_word(text, words, &backend))
		return false;
	*(enum backend *)value = backend;
	return true;
}

static const struct option_type path_type = { parse_path, "the path of a file" };
static const struct option_type background_type = { parse_background, "auto, 0 or 1" };
static const struct option_type backend_type = { parse_backend, "auto, device or mmap" };

static const struct option {
	const char *key;
	const struct option_type *type;
	void *value;
} known[] = {
	{ "backend", &backend_type, &options.backend },
	{ "background", &background_type, &options.background },
	{ "cache", &size_type, (void *)&options.cache_bytes },
	{ "check", &switch_type, &options.check },
	{ "delay", &delay_type, (void *)&options.delay_ms },
	{ "first_pid", &count_type, &options.first_pid },
	{ "frames", &count_type, &options.frames },
	{ "guard", &count_type, &options.guard },
	{ "huge_pages", &switch_type, &options.huge_pages },
	{ "leaks", &switch_type, &options.leaks },
	{ "limit", &size_type, (void *)&options.limit_bytes },
	{ "log", &path_type, &options.log },
	{ "mismatch", &switch_type, &options.mismatch },
	{ "profile", &path_type, &options.profile },
	{ "quarantine", &size_type, &options.quarantine_bytes },
	{ "sample", &interval_type, &options.sample_bytes },
	{ "stats", &switch_type, &options.stats },
	{ "trace", &path_type, &options.trace },
};

static void apply_item(const struct option_item *item)
{
	int quoted = text_get_quoted_length(item->text);

	for (const struct option *option = known; option < known + ARRAY_SIZE(known); option++) {
		if (!text_is(item->key, option->key))
			continue;
		if (!option->type->parse(item->value, option->value))
			report("KARENA_OPTIONS: ignoring '%.*s': %s takes %s", quoted,
			       item->text.start, option->key, option->type->expected);
		return;
	}
	report("KARENA_OPTIONS: ignoring '%.*s': no such option", quoted, item->text.start);
}

void options_parse(const char *text)
{
	for (struct option_item item; parse_next_item(&text, &item);)
		apply_item(&item);
}

/* The value of the variable @name in @envp, or NULL; always NULL in a set-id program. */
static const char *find_variable(char **envp, const char *name)
{
	size_t length = strlen(name);

	for (; envp && *envp; envp++)
		if (**envp == *name && !strncmp(*envp, name, length) && (*envp)[length] == '=')
			return getauxval(AT_SECURE) ? NULL : *envp + length + 1;
	return NULL;
}

/* The value of a hexadecimal digit, or UINT_MAX if @c is not one. */
static unsigned int get_digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	if (c >= 'a' && c <= 'f')
		return c - 'a' + 10;
	return c >= 'A' && c <= 'F' ? (unsigned int)(c - 'A' + 10) : UINT_MAX;
}

/*
 * glibc's syntax: an optional sign, then a decimal, 0x hexadecimal or 0 octal number with no
 * suffix. A negative number wraps around. strtoull() would need the locale.
 */
static bool parse_glibc_number(struct text text, u64 *number)
{
	bool is_negative;
	unsigned int base = 10;

	text = text_trim(text.start, text.end);
	is_negative = text.start < text.end && *text.start == '-';
	text.start += is_negative || (text.start < text.end && *text.start == '+');
	if (!text_has_digit_first(text))
		return false;
	if (*text.start == '0')
		base = 8;
	if (base == 8 && text.end - text.start > 2 &&
	    (text.start[1] == 'x' || text.start[1] == 'X')) {
		base = 16;
		text.start += 2;
	}
	for (*number = 0; text.start < text.end; text.start++) {
		unsigned int digit = get_digit_value(*text.start);

		if (digit >= base || __builtin_mul_overflow(*number, base, number) ||
		    __builtin_add_overflow(*number, digit, number))
			return false;
	}
	if (is_negative)
		*number = -*number;
	return true;
}

static const struct glibc_parameter {
	const char *variable, *tunable;
	size_t *value;
	u64 minimum, maximum;
} glibc_parameters[] = {
	{ "MALLOC_ARENA_MAX", "glibc.malloc.arena_max", &options.arena_max, 1, SIZE_MAX },
	{ "MALLOC_CHECK_", "glibc.malloc.check", &options.malloc_check, 0, INT32_MAX },
	{ "MALLOC_MMAP_MAX_", "glibc.malloc.mmap_max", &options.mmap_max, 0, INT32_MAX },
	{ "MALLOC_PERTURB_", "glibc.malloc.perturb", &options.malloc_perturb, 0, INT32_MAX },
	{ "MALLOC_TRIM_THRESHOLD_", "glibc.malloc.trim_threshold", &options.trim_threshold_bytes, 0,
	  SIZE_MAX },
};

/* An invalid @text gets no message: the variable is glibc's, whose loader has parsed it too. */
static void apply_glibc_value(const struct glibc_parameter *parameter, struct text text)
{
	u64 number;

	if (parse_glibc_number(text, &number) && number >= parameter->minimum &&
	    number <= parameter->maximum)
		options_set_parameter(parameter->value, number);
}

/* As in glibc, an item of @tunables ("name=value:...") overrides the parameter's variable. */
static void read_glibc_parameter(const struct glibc_parameter *parameter, char **envp,
				 const char *tunables)
{
	const char *value = find_variable(envp, parameter->variable);
	size_t length = strlen(parameter->tunable);

	if (value)
		apply_glibc_value(parameter, (struct text){ value, value + strlen(value) });
	while (tunables && *tunables) {
		const char *end = strchrnul(tunables, ':');

		if (!strncmp(tunables, parameter->tunable, length) && tunables[length] == '=')
			apply_glibc_value(parameter, (struct text){ tunables + length + 1, end });
		tunables = *end ? end + 1 : end;
	}
}

/* Set by the dynamic loader to the initial stack: argc, argv, NULL, the environment, NULL. */
extern char **initial_stack __asm__("__libc_stack_end");

/*
 * libc's initializer sets environ and program_invocation_name. Until it has run, the
 * environment is only on the initial stack; afterwards a null environ means clearenv().
 */
static char **find_environment(void)
{
	if (environ || *program_invocation_name)
		return environ;
	return initial_stack + (uintptr_t)initial_stack[0] + 2;
}

void options_init(char **envp)
{
	const char *tunables;

	if (!envp)
		envp = find_environment();
	tunables = find_variable(envp, "GLIBC_TUNABLES");
	for (size_t i = 0; i < ARRAY_SIZE(glibc_parameters); i++)
		read_glibc_parameter(&glibc_parameters[i], envp, tunables);
	options_parse(find_variable(envp, "KARENA_OPTIONS"));
}
