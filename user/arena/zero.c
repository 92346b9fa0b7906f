// SPDX-License-Identifier: MIT
/*
 * A page that was in use may never have been touched, and writing it would make it
 * resident. Reading it does not, so a few pages are read to choose a method.
 */
#include "arena/zero.h"

#include <string.h>

#include "arena/thp.h"
#include "arena/tuning.h"

#define PROBE_COUNT 4

static bool is_zero(const char *start, size_t bytes)
{
	/* The first byte is zero, and each equals the next. */
	return !*start && bytes_are_uniform(start, bytes);
}

/* Whether @matches any probed page. Odd indexes, so that a sparse stride misses them. */
FAST_PATH bool probe_pages(const char *start, size_t bytes, bool (*matches)(const char *page))
{
	const char *first = ptr_align_up(start, page_bytes);
	size_t pages = sub_sat(bytes, first - start) >> page_shift;

	for (size_t i = 0; pages && i < PROBE_COUNT; i++) {
		size_t page = min_size((pages * (2 * i + 1) / (2UL * PROBE_COUNT)) | 1, pages - 1);

		if (matches(first + (page << page_shift)))
			return true;
	}
	return false;
}

static bool is_page_zero(const char *page)
{
	return is_zero(page, page_bytes);
}

static bool is_page_unreadable_or_zero(const char *page)
{
	return !os_word_is_readable(page) || is_page_zero(page);
}

static bool is_sparse(const char *start, size_t bytes)
{
	return bytes >= SPARSE_MIN_BYTES && probe_pages(start, bytes, is_page_zero);
}

bool free_range_is_written(const char *start, size_t bytes)
{
	/* Even indexes too, since this errs towards speculation if it misses a stride of two pages.
	 */
	return !probe_pages(start, bytes, is_page_unreadable_or_zero) &&
	       !probe_pages(start + page_bytes, bytes - page_bytes, is_page_unreadable_or_zero);
}

bool range_is_unwritten(const char *start, size_t bytes)
{
	size_t step_bytes = DISCARD_MIN_BYTES / 2;

	/* A stride that is a power of two, up to the step, writes both of these. */
	for (size_t offset = step_bytes; offset <= 3 * step_bytes; offset += 2 * step_bytes)
		if (offset + page_bytes <= bytes && !is_zero(start + offset, page_bytes))
			return false;
	return bytes >= DISCARD_MIN_BYTES && is_sparse(start, bytes);
}

size_t zero_written_pages(char *start, size_t bytes)
{
	size_t count = 0;

	for (char *page = start; page < start + bytes; page += page_bytes) {
		if (is_page_zero(page))
			continue;
		memset(page, 0, page_bytes);
		count++;
	}
	return count;
}

void zero_bytes(char *start, size_t bytes)
{
	char *first = ptr_align_up(start, page_bytes);
	char *end = ptr_align_down(start + bytes, page_bytes);
	bool is_discarded;

	if (!is_sparse(start, bytes)) {
		memset(start, 0, bytes);
		return;
	}
	memset(start, 0, first - start);
	memset(end, 0, start + bytes - end);
	/*
	 * The program will fault in again as many pages as it wrote, so this counts those first.
	 * Single probes would not do: earlier blocks wrote these pages, from other start addresses.
	 */
	bytes = min_size(end - first, DISCARD_MIN_BYTES);
	is_discarded = zero_written_pages(first, bytes) <= 1 &&
		       (size_t)(end - first) >= 3 * bytes && os_discard_works() &&
		       os_discard(first + bytes, end - first - bytes);
	if (!is_discarded)
		zero_written_pages(first + bytes, end - first - bytes);
}

void copy_bytes(char *to, const char *from, size_t bytes)
{
	if (!is_sparse(from, bytes)) {
		memcpy(to, from, bytes);
		return;
	}
	for (const char *end = to + bytes; to < end; to += bytes, from += bytes) {
		bytes = min_size(ptr_align_up(to + 1, page_bytes) - to, end - to);
		if (!is_zero(from, bytes) || !is_zero(to, bytes))
			memcpy(to, from, bytes);
	}
}

void copy_and_discard(char *to, char *from, size_t bytes, bool is_plain_mapping)
{
	for (const char *end = from + bytes; from < end; to += bytes, from += bytes) {
		char *first = ptr_align_up(from, page_bytes);

		bytes = min_size(ptr_align_up(to + 1, HUGE_PAGE_BYTES) - to, end - from);
		if (is_plain_mapping && bytes == HUGE_PAGE_BYTES && !is_sparse(from, bytes))
			thp_allow_for_copy(to, bytes);
		copy_bytes(to, from, bytes);
		os_discard(first, align_down(sub_sat(bytes, first - from), page_bytes));
	}
}
