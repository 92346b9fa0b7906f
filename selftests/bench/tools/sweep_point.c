// SPDX-License-Identifier: MIT
/* Parses and validates the command line of sweep.c. */
#include "sweep_point.h"

#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

static const char USAGE[] =
	"usage: sweep KEY=VALUE...   (numbers may end in K, M or G)\n"
	"  size=N or MIN-MAX  block size; MAX is MIN times a power of two (64)\n"
	"  live=N             bytes that each busy thread holds, or else\n"
	"  blocks=N           blocks that each busy thread holds (1)\n"
	"  rounds=N           times that the live set is replaced (1)\n"
	"  drift=N            factor by which sizes grow from the first round to the last (1)\n"
	"  write=all|sparse|byte|none     sparse is one page in 8 (all)\n"
	"  buffer=N           size of a fully written block that accompanies each block (none)\n"
	"  call=malloc|calloc|aligned     (malloc)\n"
	"  align=N            alignment for call=aligned (64)\n"
	"  order=lifo|fifo|random|churn|survivors     1 block in 16 survives a round (fifo)\n"
	"  realloc=none|step|interleave|double|shrink|bounce     (none)\n"
	"  step=N             increment for realloc=step and interleave (64)\n"
	"  upper=N            the larger size for realloc=shrink and bounce\n"
	"  threads=N          busy threads, including the main thread (1)\n"
	"  free=self|neighbour|consumer   which thread frees; a consumer never allocates (self)\n"
	"  sleepers=N         threads that serve a few requests and then sleep (0)";

constexpr int EXIT_USAGE = 2;
constexpr size_t MAX_BLOCK_BYTES = UINT32_MAX;

struct point point = {
	.sizes = { 64, 64 },
	.block_count = 1,
	.round_count = 1,
	.drift_factor = 1,
	.align_bytes = 64,
	.step_bytes = 64,
	.thread_count = 1,
};

/* Returns the number at the start of @text, or 0 if it is invalid, and sets @end after it. */
static size_t parse_number_prefix(const char *text, char **end)
{
	static const char SUFFIXES[] = "KMG";
	size_t number = strtoull(text, end, 10);
	const char *suffix = **end ? strchr(SUFFIXES, **end) : nullptr;

	if (*text == '-' || number > UINT32_MAX)
		return 0;
	if (!suffix)
		return number;
	++*end;
	return number << (10 * (suffix - SUFFIXES + 1));
}

static size_t parse_number(const char *key, const char *text)
{
	char *end;
	size_t number = parse_number_prefix(text, &end);

	if (!number || *end)
		errx(EXIT_USAGE, "%s=%s: expected a positive number", key, text);
	return number;
}

static struct sizes parse_sizes(const char *text)
{
	char *end;
	size_t min = parse_number_prefix(text, &end);
	size_t max = *end == '-' ? parse_number_prefix(end + 1, &end) : min;

	if (!min || *end || max < min || max % min || !powerof2(max / min))
		errx(EXIT_USAGE, "size=%s: expected N, or MIN-MAX with MAX / MIN a power of two",
		     text);
	return (struct sizes){ min, max };
}

/* Returns the index of @text in @choices, which are separated by '|'. */
static int parse_choice(const char *key, const char *text, const char *choices)
{
	const char *choice = choices;

	for (int index = 0; *choice; index++) {
		size_t length = strcspn(choice, "|");

		if (length == strlen(text) && !strncmp(choice, text, length))
			return index;
		choice += length + (choice[length] == '|');
	}
	errx(EXIT_USAGE, "%s=%s: expected %s", key, text, choices);
}

static size_t *find_numeric_parameter(const char *key)
{
	static const struct {
		const char *key;
		size_t *value;
	} parameters[] = {
		{ "live", &point.live_bytes },	    { "blocks", &point.block_count },
		{ "rounds", &point.round_count },   { "drift", &point.drift_factor },
		{ "buffer", &point.buffer_bytes },  { "align", &point.align_bytes },
		{ "step", &point.step_bytes },	    { "upper", &point.upper_bytes },
		{ "threads", &point.thread_count }, { "sleepers", &point.sleeper_count },
	};

	for (size_t i = 0; i < sizeof(parameters) / sizeof(*parameters); i++)
		if (!strcmp(key, parameters[i].key))
			return parameters[i].value;
	errx(EXIT_USAGE, "unknown parameter %s\n%s", key, USAGE);
}

static void parse_parameter(char *value)
{
	const char *key = strsep(&value, "=");

	if (!value)
		errx(EXIT_USAGE, "%s is not KEY=VALUE\n%s", key, USAGE);
	if (!strcmp(key, "size"))
		point.sizes = parse_sizes(value);
	else if (!strcmp(key, "write"))
		point.density = parse_choice(key, value, "all|sparse|byte|none");
	else if (!strcmp(key, "call"))
		point.call = parse_choice(key, value, "malloc|calloc|aligned");
	else if (!strcmp(key, "order"))
		point.order = parse_choice(key, value, "fifo|lifo|random|churn|survivors");
	else if (!strcmp(key, "realloc"))
		point.pattern =
			parse_choice(key, value, "none|step|interleave|double|shrink|bounce");
	else if (!strcmp(key, "free"))
		point.freeing_thread = parse_choice(key, value, "self|neighbour|consumer");
	else
		*find_numeric_parameter(key) = parse_number(key, value);
}

static void validate_parameters()
{
	bool needs_upper = point.pattern == REALLOC_SHRINK || point.pattern == REALLOC_BOUNCE;

	if (point.sizes.max > MAX_BLOCK_BYTES / point.drift_factor)
		errx(EXIT_USAGE, "size times drift exceeds %zu", MAX_BLOCK_BYTES);
	if (needs_upper && point.upper_bytes < point.sizes.max * point.drift_factor)
		errx(EXIT_USAGE,
		     "realloc=shrink and bounce need upper of at least the largest size");
	if (!powerof2(point.align_bytes) || point.align_bytes < sizeof(void *))
		errx(EXIT_USAGE, "align must be a power of two of at least %zu", sizeof(void *));
	if (point.freeing_thread != FREE_SELF &&
	    (point.thread_count % 2 || point.order == ORDER_CHURN))
		errx(EXIT_USAGE,
		     "free=neighbour and consumer need even threads and no order=churn");
}

void parse_point(int argc, char **argv)
{
	if (argc < 2)
		errx(EXIT_USAGE, "no parameters\n%s", USAGE);
	for (int i = 1; i < argc; i++)
		parse_parameter(argv[i]);
	validate_parameters();
}
