// SPDX-License-Identifier: MIT
/*
 * The report as one page. The files of page/ are built into the tool, and the data goes between
 * them as JSON, which page.js only ever shows as text. The page's size is bounded, whatever the
 * profile's: it has the largest nodes of each flame graph, and the largest sites of each view.
 */
#include <stdlib.h>
#include <string.h>

#include "cli/json.h"
#include "cli/report/print.h"
#include "cli/text.h"

static const char page_html[] = {
#embed "page/page.html" suffix(, 0)
};
static const char page_css[] = {
#embed "page/page.css" suffix(, 0)
};
static const char page_js[] = {
#embed "page/page.js" suffix(, 0)
};

struct page {
	const struct analysis *analysis;
	struct strings strings; /* the names and locations that the nodes index */
};

static void append_string_index(struct page *page, struct json_object *array, const char *text)
{
	json_append(array, json_create_number(strings_add(&page->strings, text, strlen(text))));
}

/* Prints [parent, name, [location...], value..., growth, error]; see parseTree() in page.js. */
static void print_node(struct page *page, const struct call_node *node)
{
	const struct stack_table *table = &page->analysis->table;
	struct json_object *row = allocated(json_object_new_array()), *locations;

	json_append(row, json_create_number(node->parent));
	append_string_index(
		page, row,
		strings_get(&table->functions, table->frames.at[node->frames[0]].function));
	locations = json_append(row, json_object_new_array());
	for (size_t i = 0; i < node->frame_count; i++) {
		char *location = frame_format_location(table, &table->frames.at[node->frames[i]]);

		if (*location)
			append_string_index(page, locations, location);
		free(location);
	}
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		for (size_t unit = 0; unit < UNIT_COUNT; unit++)
			json_append(row,
				    json_create_number(node->totals.current.values[metric][unit]));
	if (analysis_is_comparison(page->analysis)) {
		struct growth growth = analysis_get_growth(page->analysis, &node->totals);

		json_append(row, json_object_new_int64(growth.bytes));
		json_append(row, json_create_number(growth.error_bytes));
	}
	json_print_and_free(row, JSON_C_TO_STRING_PLAIN);
}

/* Prints one node a line. Returns false if the tree was pruned. */
static bool print_tree(struct page *page, const char *id, enum tree_direction direction)
{
	const struct call_tree *tree = &page->analysis->trees[direction];

	printf("<script id=\"%s\" type=\"application/x-ndjson\">\n", id);
	for (size_t i = 0; i < tree->nodes.count; i++)
		print_node(page, &tree->nodes.at[i]);
	puts("</script>");
	return tree->is_complete;
}

static void add_all_rankings(struct json_object *by_unit, const struct analysis *analysis)
{
	struct json_object *by_bytes = json_set(by_unit, "bytes", json_object_new_object());
	struct json_object *by_blocks = json_set(by_unit, "blocks", json_object_new_object());
	size_t limit = analysis->options->top;
	struct site_index index;

	site_index_build(&index, analysis);
	report_add_rankings(by_bytes, &index, REPORT_SUMMARY, UNIT_BYTES, limit);
	report_add_rankings(by_blocks, &index, REPORT_SUMMARY, UNIT_BLOCKS, limit);
	report_add_rankings(by_bytes, &index, REPORT_FRAGMENTATION, UNIT_BYTES, limit);
	if (analysis_is_comparison(analysis))
		report_add_rankings(by_bytes, &index, REPORT_COMPARISON, UNIT_BYTES, limit);
	site_index_free(&index);
}

/* A page is passed on to others, so it does not name the user's directories. */
static void remove_directory(struct json_object *document, const char *key,
			     const struct profile *profile)
{
	if (profile->name)
		json_set(json_object_object_get(document, key), "name",
			 json_create_string(basename(profile->name)));
}

void report_print_html(const struct analysis *analysis)
{
	struct json_object *document = report_create_document(analysis), *complete, *strings;
	struct page page = { .analysis = analysis };

	remove_directory(document, "file", &analysis->current);
	remove_directory(document, "base_file", &analysis->base);
	add_all_rankings(json_set(document, "rankings", json_object_new_object()), analysis);

	printf("%s<style>\n%s</style>\n", page_html, page_css);
	complete = json_set(document, "complete", json_object_new_object());
	json_set(complete, "top-down",
		 json_object_new_boolean(print_tree(&page, "top-down", TREE_TOP_DOWN)));
	json_set(complete, "bottom-up",
		 json_object_new_boolean(print_tree(&page, "bottom-up", TREE_BOTTOM_UP)));
	strings = json_set(document, "strings", json_object_new_array());
	for (size_t i = 0; i < page.strings.list.count; i++)
		json_append(strings, json_create_string(strings_get(&page.strings, i)));
	strings_free(&page.strings);

	puts("<script id=\"data\" type=\"application/json\">");
	json_print_and_free(document, JSON_C_TO_STRING_PLAIN);
	printf("</script>\n<script>\n%s</script>\n</body>\n</html>\n", page_js);
}
