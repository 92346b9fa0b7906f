// SPDX-License-Identifier: MIT
/* Many lines can refer to one long string, so each string is interned only once. */
#include "cli/report/pprof_frames.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/demangle.h"
#include "cli/text.h"

#define MAX_ADDRESS_TEXT_BYTES (256 * MIB)

struct resolver {
	const struct pprof_file *file;
	struct stack_table *table;
	struct map function_indexes, string_indexes; /* from the file's to the table's plus 1 */
	size_t address_text_bytes;
};

static u32 intern_cached(const struct pprof_file *file, u64 index, size_t max_bytes,
			 struct strings *strings, struct map *cache)
{
	u64 found = map_get(cache, index);

	if (!found) {
		const char *text = pprof_get_string(file, index);

		found = strings_add(strings, text, strnlen(text, max_bytes)) + 1;
		map_set(cache, index, found);
	}
	return found - 1;
}

static u32 intern_function(struct resolver *resolver, u64 index)
{
	return intern_cached(resolver->file, index, MAX_SYMBOL_BYTES, &resolver->table->symbols,
			     &resolver->function_indexes);
}

static u32 intern_path(struct resolver *resolver, u64 index)
{
	return intern_cached(resolver->file, index, MAX_NAME_BYTES, &resolver->table->strings,
			     &resolver->string_indexes);
}

/* Adds a text like "libc.so.6+0x27189" to @strings, and returns its index. */
static u32 intern_address(struct resolver *resolver, const struct pprof_location *location,
			  struct strings *strings)
{
	u64 found = map_get(&resolver->file->mapping_ids, location->mapping_id);
	char *text;
	u32 index;

	if (found) {
		const struct pprof_mapping *mapping = &resolver->file->mappings.at[found - 1];
		u32 path = intern_path(resolver, mapping->path_index);

		text = format_text("%.*s+%#" PRIx64, NAME_MAX,
				   basename(strings_get(&resolver->table->strings, path)),
				   location->address - mapping->bias);
	} else {
		text = format_text("%#" PRIx64, location->address);
	}
	resolver->address_text_bytes += strlen(text);
	if (resolver->address_text_bytes > MAX_ADDRESS_TEXT_BYTES)
		pprof_fail_limit(resolver->file, "its unresolved addresses take over 256 MiB");
	index = strings_add(strings, text, strlen(text));
	free(text);
	return index;
}

/* Tools simplify names in different ways, so a mangled symbol is preferred where there is one. */
static u64 choose_name_index(const struct pprof_file *file, const struct pprof_function *function)
{
	bool has_name = *pprof_get_string(file, function->name_index);

	return !has_name || has_mangling_prefix(pprof_get_string(file, function->symbol_index)) ?
		       function->symbol_index :
		       function->name_index;
}

static struct frame resolve_line(struct resolver *resolver, const struct pprof_location *location,
				 const struct pprof_line *line)
{
	const struct pprof_file *file = resolver->file;
	u64 found = map_get(&file->function_ids, line->function_id), name_index;
	struct frame frame = { .line = line->number <= UINT32_MAX ? line->number : 0 };

	if (!found) {
		pprof_fail_malformed(file, "a line refers to a missing function");
		return frame;
	}
	name_index = choose_name_index(file, &file->functions.at[found - 1]);
	frame.file = intern_path(resolver, file->functions.at[found - 1].file_index);
	if (!*pprof_get_string(file, name_index)) {
		frame.function = intern_address(resolver, location, &resolver->table->symbols);
		return frame;
	}
	frame.function = intern_function(resolver, name_index);
	if (frame.file == NO_STRING)
		frame.address = intern_address(resolver, location, &resolver->table->strings);
	return frame;
}

static void resolve_location(struct resolver *resolver, const struct pprof_location *location)
{
	const struct pprof_file *file = resolver->file;
	struct stack_table *table = resolver->table;

	if (!location->is_defined)
		pprof_fail_malformed(file, "a sample refers to a missing location");
	*array_add(&table->locations) =
		(struct location){ table->frames.count, max_size(location->line_count, 1) };
	if (!location->line_count)
		*array_add(&table->frames) =
			(struct frame){ .function = intern_address(resolver, location,
								   &table->symbols) };
	for (size_t i = 0; i < location->line_count && !file->input->error; i++)
		*array_add(&table->frames) =
			resolve_line(resolver, location, &file->lines.at[location->first_line + i]);
}

void pprof_resolve_locations(const struct pprof_file *file)
{
	struct resolver resolver = { .file = file, .table = file->table };

	for (size_t i = 0; i < file->locations.count && !file->input->error; i++)
		resolve_location(&resolver, &file->locations.at[i]);
	map_free(&resolver.function_indexes);
	map_free(&resolver.string_indexes);
}
