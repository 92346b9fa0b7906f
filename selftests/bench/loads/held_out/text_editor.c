// SPDX-License-Identifier: MIT
/*
 * An editor with load->count open files of load->sizes lines. A file is a persistent rope: a
 * reference-counted tree with a line in each leaf, which is not rebalanced. An edit copies the
 * paths to its lines; the new version shares the other nodes with HISTORY_LENGTH - 1 earlier ones.
 */
#include <sys/param.h>

#include "held_out.h"

constexpr struct sizes LINE_SIZES = { 20, 160 };
constexpr struct sizes SELECTION_LINE_COUNTS = { 1, 64 };
constexpr size_t HISTORY_LENGTH = 1000;
constexpr size_t JUMP_PERIOD = 20;
constexpr size_t UNDO_PERIOD = 25;
constexpr size_t SELECTION_PERIOD = 16;
constexpr size_t SWITCH_PERIOD = 200;
constexpr size_t REOPEN_PERIOD = 4000;

struct rope {
	uint32_t reference_count, line_count;
	struct rope *left, *right; /* both null in a leaf */
	char text[];
};

struct file {
	struct rope *versions[HISTORY_LENGTH]; /* a ring, with null in unused slots */
	size_t version_index, cursor_line;
};

static struct rope *retain_rope(struct rope *rope)
{
	rope->reference_count++;
	return rope;
}

static uint64_t release_rope(struct rope *rope)
{
	uint64_t checksum;

	if (!rope || --rope->reference_count)
		return 0;
	checksum = rope->left ? release_rope(rope->left) + release_rope(rope->right) :
				block_read(rope->text);
	xfree(rope);
	return checksum;
}

/* Takes ownership of @left and @right, either of which may be null. */
static struct rope *create_branch(struct rope *left, struct rope *right)
{
	struct rope *rope;

	if (!left || !right)
		return left ? left : right;
	rope = xmalloc(sizeof(*rope));
	*rope = (struct rope){ 1, left->line_count + right->line_count, left, right };
	return rope;
}

static struct rope *create_lines(size_t line_count, uint64_t *seed)
{
	struct rope *rope;
	size_t bytes;

	if (line_count > 1) {
		rope = create_lines(line_count / 2, seed);
		return create_branch(rope, create_lines(line_count - line_count / 2, seed));
	}
	bytes = random_size(seed, LINE_SIZES);
	rope = xmalloc(sizeof(*rope) + bytes);
	*rope = (struct rope){ .reference_count = 1, .line_count = 1 };
	block_write(rope->text, bytes, LINES, *seed);
	return rope;
}

/* Returns a version of @rope with @lines, which it takes, instead of lines @begin to @end - 1. */
static struct rope *replace_lines(struct rope *rope, size_t begin, size_t end, struct rope *lines)
{
	size_t middle;

	if (begin == end)
		return retain_rope(rope);
	if (end - begin == rope->line_count)
		return lines;
	middle = rope->left->line_count;
	return create_branch(replace_lines(rope->left, MIN(begin, middle), MIN(end, middle),
					   begin < middle ? lines : nullptr),
			     replace_lines(rope->right, MAX(begin, middle) - middle,
					   MAX(end, middle) - middle,
					   begin < middle ? nullptr : lines));
}

/* Undoes an edit, or replaces the cursor's line or a selection. No edit empties the file. */
static uint64_t edit_file(struct file *file, uint64_t *seed)
{
	struct rope *rope = file->versions[file->version_index], **evicted;
	size_t previous_index = (file->version_index + HISTORY_LENGTH - 1) % HISTORY_LENGTH;
	size_t removed_count = 1, inserted_count = 1;
	uint64_t checksum;

	if (!random_below(seed, UNDO_PERIOD) && file->versions[previous_index]) {
		file->versions[file->version_index] = nullptr;
		file->version_index = previous_index;
		return release_rope(rope);
	}
	if (file->cursor_line >= rope->line_count || !random_below(seed, JUMP_PERIOD))
		file->cursor_line = random_below(seed, rope->line_count);
	if (!random_below(seed, SELECTION_PERIOD)) {
		removed_count = random_size(seed, SELECTION_LINE_COUNTS);
		inserted_count = random_size(seed, SELECTION_LINE_COUNTS);
	}
	rope = replace_lines(rope, file->cursor_line,
			     MIN(file->cursor_line + removed_count, rope->line_count),
			     create_lines(inserted_count, seed));
	file->version_index = (file->version_index + 1) % HISTORY_LENGTH;
	evicted = &file->versions[file->version_index];
	checksum = release_rope(*evicted) + rope->line_count;
	*evicted = rope;
	return checksum;
}

static uint64_t close_file(struct file *file)
{
	uint64_t checksum = 0;

	for (size_t i = 0; i < HISTORY_LENGTH; i++)
		checksum += release_rope(file->versions[i]);
	*file = (struct file){};
	return checksum;
}

uint64_t load_text_editor(const struct load *load, uint64_t seed)
{
	struct file *files = xcalloc(load->count, sizeof(*files)), *file = files;
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		if (!random_below(&seed, SWITCH_PERIOD))
			file = &files[random_skewed_index(&seed, load->count)];
		if (!random_below(&seed, REOPEN_PERIOD))
			checksum += close_file(file);
		if (!file->versions[file->version_index])
			file->versions[0] = create_lines(random_size(&seed, load->sizes), &seed);
		checksum += edit_file(file, &seed);
	}
	for (size_t i = 0; i < load->count; i++)
		checksum += close_file(&files[i]);
	xfree(files);
	return checksum;
}
