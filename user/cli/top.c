// SPDX-License-Identifier: MIT
/* karena top: the table of `karena stats`, kept fresh on an ncurses screen. */
#include <curses.h>
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/system.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/text.h"
#include "cli/trend.h"

#define MIN_INTERVAL_S 0.1
#define MAX_INTERVAL_S 3600.0
#define KEYS "q quit  s sort  c cgroups  enter details"
#define HEADER_LINES 2
/* What the other columns and a name of 12 characters take. */
#define FIXED_COLUMNS 74
#define MIN_TREND_WIDTH 6

struct view {
	int interval_ms;
	bool by_cgroup;
	pid_t pid; /* whose details are shown, or ALL_PROCESSES */
	enum metric order;
	int cursor, scrolled; /* in lines of the table, below its headings */
	struct snapshot processes, cgroups;
	u64 sample_ms; /* when those were taken; 0 if new ones are needed at once */
};

/* Cuts the line at the edge of the screen, where curses would wrap it. */
static void draw_line(int y, const char *text, attr_t attributes)
{
	mbstate_t state = { 0 };
	size_t length = 0, bytes;
	wchar_t character;

	for (int width = 0; text[length]; length += bytes) {
		bytes = mbrtowc(&character, text + length, MB_CUR_MAX, &state);
		if ((ssize_t)bytes <= 0 || (width += wcwidth(character)) > COLS)
			break;
	}
	mvaddnstr(y, 0, text, (int)length);
	mvchgat(y, 0, -1, attributes, 0, NULL);
}

static void replace_snapshot(struct snapshot *current, struct snapshot next, u64 elapsed_ms)
{
	trends_update(&next, current, elapsed_ms);
	snapshot_free(current);
	*current = next;
}

/* Returns the time until the next one is due. */
static int sample_if_due(struct view *view)
{
	u64 now_ms = os_now_ns() / 1000000, elapsed_ms = now_ms - view->sample_ms;

	if (view->sample_ms && elapsed_ms < (u64)view->interval_ms)
		return view->interval_ms - (int)elapsed_ms;
	replace_snapshot(&view->processes, snapshot_take(view->pid), elapsed_ms);
	replace_snapshot(&view->cgroups, snapshot_sum_cgroups(&view->processes), elapsed_ms);
	view->sample_ms = now_ms;
	return view->interval_ms;
}

static void draw_title(const struct view *view, const struct snapshot *snapshot)
{
	char *title = snapshot->has_classes ?
			      format_text("Process %d    q quit  enter all processes", view->pid) :
			      format_text("%s: %zu, by %s    " KEYS,
					  view->by_cgroup ? "Cgroups" : "Heaps",
					  snapshot->rows.count, metrics[view->order].heading);

	draw_line(0, title, A_BOLD);
	free(title);
}

static int clamp_int(int value, int low, int high)
{
	value = value > high ? high : value;
	return value < low ? low : value;
}

static void draw_table(struct view *view, const struct snapshot *snapshot, int height)
{
	char *table, *rest;
	size_t bytes;
	FILE *out = allocated(open_memstream(&table, &bytes));
	int line_count = 0;

	print_table(out, snapshot,
		    clamp_int(COLS - FIXED_COLUMNS, MIN_TREND_WIDTH, MAX_TREND_WIDTH));
	rest = allocated(fclose(out) ? NULL : table);
	draw_line(1, strsep(&rest, "\n"), A_REVERSE);

	for (const char *at = rest; *at; at++)
		line_count += *at == '\n';
	view->cursor = clamp_int(view->cursor, 0, line_count - 1);
	view->scrolled = clamp_int(view->scrolled, 0, line_count - height);
	view->scrolled = clamp_int(view->scrolled, view->cursor - height + 1, view->cursor);
	for (int index = 0; index < line_count && index < view->scrolled + height; index++) {
		const char *line = strsep(&rest, "\n");

		if (index >= view->scrolled)
			draw_line(HEADER_LINES + index - view->scrolled, line,
				  index == view->cursor ? A_BOLD | A_UNDERLINE : A_NORMAL);
	}
	free(table);
}

static void draw(struct view *view)
{
	struct snapshot *snapshot = view->by_cgroup ? &view->cgroups : &view->processes;
	const char *problem = view->processes.problem;

	if (!snapshot_has(snapshot, view->order))
		view->order = METRIC_LIVE;
	snapshot_sort(snapshot, view->order);
	erase();
	draw_title(view, snapshot);
	draw_table(view, snapshot, LINES - HEADER_LINES - !!problem);
	if (problem)
		draw_line(LINES - 1, problem, A_BOLD);
	refresh();
}

/* The line of sums, which comes first, selects the first row too. */
static void toggle_details(struct view *view)
{
	size_t count = view->processes.rows.count;

	if (view->by_cgroup || (view->pid == ALL_PROCESSES && !count))
		return;
	view->pid = view->pid == ALL_PROCESSES ?
			    view->processes.rows.at[sub_sat(view->cursor, count > 1)].pid :
			    ALL_PROCESSES;
	snapshot_free(&view->processes);
	snapshot_free(&view->cgroups);
	view->processes = view->cgroups = (struct snapshot){};
	view->sample_ms = 0;
	view->cursor = 0;
}

static void handle_key(struct view *view, int key)
{
	switch (key) {
	case 's':
		view->order = view->order == METRIC_PEAK ? METRIC_LIVE : view->order + 1;
		break;
	case 'c':
		view->by_cgroup = !view->by_cgroup && view->pid == ALL_PROCESSES;
		break;
	case '\n':
	case KEY_ENTER:
		toggle_details(view);
		break;
	case KEY_UP:
	case KEY_DOWN:
		view->cursor += key == KEY_UP ? -1 : 1;
		break;
	case KEY_PPAGE:
	case KEY_NPAGE:
		view->cursor += (key == KEY_PPAGE ? -1 : 1) * (LINES - HEADER_LINES);
		break;
	default:
		break;
	}
}

/* With SIGHUP ignored, getch() on a terminal that has gone would fail at once for ever. */
static bool terminal_is_gone(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

static char last_words[256];

/* A fatal message has to be printed after the screen is restored, or it goes with the screen. */
static void leave_screen(void)
{
	endwin();
	fflush(stderr);
}

static void enter_screen(void)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		errx(EXIT_FAILURE, "top needs a terminal; `karena stats` prints the same table");
	if (!newterm(NULL, stdout, stdin))
		errx(EXIT_FAILURE, "the type of terminal in TERM is unknown");
	setvbuf(stderr, last_words, _IOFBF, sizeof(last_words));
	atexit(leave_screen);
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
}

static int parse_interval_ms(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= MIN_INTERVAL_S && seconds <= MAX_INTERVAL_S))
		usage_error("the interval must be from %g to %g seconds, not '%s'", MIN_INTERVAL_S,
			    MAX_INTERVAL_S, text);
	return (int)(seconds * 1000);
}

static int top_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "cgroup", no_argument, NULL, 'c' },
		{ "interval", required_argument, NULL, 'i' },
		END_OF_OPTIONS,
	};
	struct view view = { .interval_ms = 1000, .order = METRIC_RESIDENT };
	const char *pid;

	for (int option; (option = next_option(argc, argv, options)) != -1;)
		if (option == 'i')
			view.interval_ms = parse_interval_ms(optarg);
		else
			view.by_cgroup = true;
	pid = optional_operand(argc, argv);
	if (pid && view.by_cgroup)
		usage_error("give either a PID or --cgroup");
	view.pid = pid ? parse_pid(pid) : ALL_PROCESSES;

	enter_screen();
	for (int key = ERR; key != 'q' && !terminal_is_gone(); key = getch()) {
		handle_key(&view, key);
		timeout(sample_if_due(&view));
		draw(&view);
	}
	snapshot_free(&view.processes);
	snapshot_free(&view.cgroups);
	return EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.arguments = "[PID | --cgroup] [--interval SECONDS]",
	.summary = "Watch the heaps on this machine",
	.details = "  PID                 start with the details of one process\n"
		   "  --cgroup            sum the processes of each cgroup\n"
		   "  --interval SECONDS  the time between readings (default 1)\n"
		   "\nKeys: " KEYS "\n",
	.main = top_main,
};
