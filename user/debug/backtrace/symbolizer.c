// SPDX-License-Identifier: MIT
/* A session opens each module on first use, and closes all of them when it ends. */
#include "debug/backtrace/symbolizer.h"

#include <dwarf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "debug/backtrace/debug_files.h"
#include "debug/runtime/context.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/loader.h"

/* libdw puts whole line tables on the stack. */
#define SESSION_STACK_BYTES (1 * MIB)
/* A demangled name can grow exponentially with the symbol's length; the demangler has no limit. */
#define MAX_DEMANGLED_BYTES (64 * KIB)
#define FILTER_GRANULE_BYTES 256
#define FILTER_BITS (128 * KIB)
#define CXX_RUNTIME "libstdc++.so.6"
#define DEMANGLER "__cxa_demangle"

struct module {
	struct module *next;
	const struct module_record *record;
	Dwfl *dwfl;
	Dwfl_Module *symbols; /* NULL if the file cannot be read */
	struct function_table *filtered_functions;
};

struct function {
	uintptr_t start;
	u32 bytes;
	u32 symbol_index; /* exported symbols have the highest indexes */
	const char *name;
};

/*
 * A module's functions sorted by address, followed by their names. The table outlives the session,
 * because libdw's lookup is linear in the symbol count and takes seconds for a profile.
 */
struct function_table {
	size_t count;
	struct function sorted[];
};

struct demangled_name {
	struct demangled_name *next;
	char *name;
};

struct session {
	void (*callback)(void *argument);
	void *argument;
	struct module *modules;
	struct demangled_name *names;
	u8 *filter; /* a bit for each granule that has an expected address, modulo FILTER_BITS */
	ucontext_t caller_context, session_context;
	char stack[SESSION_STACK_BYTES];
};

struct lock symbolizer_lock;

static bool dw_is_loaded;
static char *(*demangle)(const char *name, char *buffer, size_t *bytes, int *status);
static struct session *session;
static struct map functions_by_module;

void symbolizer_load(void)
{
	void *runtime = loader.dlopen(CXX_RUNTIME, RTLD_LAZY | RTLD_NOLOAD);

	demangle = runtime ? dlsym(runtime, DEMANGLER) : NULL;
	store_release(&dw_is_loaded, libdw_load());
}

bool symbolizer_is_loaded(void)
{
	return load_acquire(&dw_is_loaded);
}

static char *keep_mangled(const char *, char *, size_t *, int *)
{
	return NULL;
}

void symbolizer_disable_demangling(void)
{
	demangle = keep_mangled;
}

static struct module *get_module(const struct module_record *record)
{
	struct module *module = session->modules;

	while (module && module->record != record)
		module = module->next;
	if (module)
		return module;
	module = internal_alloc(sizeof(*module), 1, true);
	if (!module)
		return NULL;
	module->next = session->modules;
	module->record = record;
	module->dwfl = debug_files_begin();
	module->symbols = module->dwfl ? debug_files_open(module->dwfl, record) : NULL;
	session->modules = module;
	return module;
}

static Dwfl_Module *open_module(const struct module_record *record)
{
	struct module *module = get_module(record);

	return module ? module->symbols : NULL;
}

void symbolizer_expect_address(uintptr_t return_address)
{
	size_t bit = (return_address - 1) / FILTER_GRANULE_BYTES % FILTER_BITS;

	if (session && !session->filter)
		session->filter = internal_alloc(FILTER_BITS / CHAR_BIT, 1, true);
	if (session && session->filter)
		session->filter[bit / CHAR_BIT] |= 1 << bit % CHAR_BIT;
}

static bool passes_filter(const u8 *filter, uintptr_t start, u32 bytes)
{
	for (size_t granule = start / FILTER_GRANULE_BYTES;
	     granule <= (start + bytes - 1) / FILTER_GRANULE_BYTES; granule++)
		if (filter[granule % FILTER_BITS / CHAR_BIT] >> granule % CHAR_BIT & 1)
			return true;
	return false;
}

/* Returns false unless the symbol at @symbol_index is a function with a size, that passes any
 * @filter. */
static bool read_function(Dwfl_Module *module, int symbol_index, const u8 *filter,
			  struct function *function)
{
	GElf_Addr start;
	GElf_Sym symbol;
	const char *name =
		dw.dwfl_module_getsym_info(module, symbol_index, &symbol, &start, NULL, NULL, NULL);

	if (!name || !symbol.st_size || GELF_ST_TYPE(symbol.st_info) != STT_FUNC ||
	    (filter && !passes_filter(filter, start, symbol.st_size)))
		return false;
	*function = (struct function){ start, symbol.st_size, symbol_index, name };
	return true;
}

static int compare_functions(const void *first, const void *second)
{
	const struct function *a = first, *b = second;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return a->symbol_index < b->symbol_index ? -1 : 1;
}

static struct function_table *read_functions(Dwfl_Module *module, const u8 *filter)
{
	int symbols = module ? dw.dwfl_module_getsymtab(module) : 0;
	size_t count = 0, name_bytes = 0;
	struct function_table *table;
	struct function function;
	char *name;

	for (int i = 0; i < symbols; i++)
		if (read_function(module, i, filter, &function)) {
			count++;
			name_bytes += strlen(function.name) + 1;
		}
	table = internal_alloc(sizeof(*table) + count * sizeof(function) + name_bytes, 1, false);
	if (!table)
		return NULL;
	table->count = 0;
	name = (char *)(table->sorted + count);
	for (int i = 0; i < symbols; i++)
		if (read_function(module, i, filter, &function)) {
			table->sorted[table->count] = function;
			table->sorted[table->count++].name = name;
			name = stpcpy(name, function.name) + 1;
		}
	qsort(table->sorted, table->count, sizeof(function), compare_functions);
	return table;
}

static const struct function_table *get_function_table(const struct module_record *record)
{
	struct function_table *table =
		(struct function_table *)map_get(&functions_by_module, record->id);

	if (table || !internal_map_reserve(&functions_by_module))
		return table;
	table = read_functions(open_module(record), NULL);
	if (table)
		map_put(&functions_by_module, record->id, (uintptr_t)table);
	return table;
}

/* Copying and sorting all functions of a large program takes longer than the rest of a profile. */
static const struct function_table *get_expected_functions(const struct module_record *record)
{
	struct module *module = session->filter ? get_module(record) : NULL;

	if (!module || map_get(&functions_by_module, record->id))
		return get_function_table(record);
	if (!module->filtered_functions)
		module->filtered_functions = read_functions(module->symbols, session->filter);
	return module->filtered_functions;
}

static const struct function *find_function(const struct function_table *table, uintptr_t pc)
{
	const struct function *found = NULL;

	for (size_t low = 0, high = table ? table->count : 0; low < high;) {
		size_t middle = (low + high) / 2;

		if (table->sorted[middle].start > pc) {
			high = middle;
		} else {
			found = &table->sorted[middle];
			low = middle + 1;
		}
	}
	return found && pc - found->start < found->bytes ? found : NULL;
}

/*
 * Finds the demangler of a C++ runtime that a plugin has loaded since symbolizer_load(). dlsym()
 * would wait for the loader's lock. The runtime has a record because its constructor allocates,
 * and its unique symbols keep it from being unloaded.
 */
static void find_late_demangler(void)
{
	const struct module_record *record;

	for (u16 id = 1; !demangle && (record = modules_get(id)); id++) {
		const struct function_table *table =
			strstr(record->path, "/" CXX_RUNTIME) ? get_function_table(record) : NULL;

		for (size_t i = 0; table && i < table->count; i++)
			if (!strcmp(table->sorted[i].name, DEMANGLER) &&
			    modules_find(table->sorted[i].start) == record)
				demangle = (typeof(demangle))table->sorted[i].start;
	}
}

static char *demangle_name(const char *name)
{
	return demangle(name, NULL, NULL, NULL);
}

static const char *get_display_name(const char *name)
{
	struct demangled_name *entry;

	if (!name || name[0] != '_' || name[1] != 'Z')
		return name;
	find_late_demangler();
	entry = demangle ? internal_alloc(sizeof(*entry), 1, false) : NULL;
	if (!entry)
		return name;
	*entry = (struct demangled_name){
		session->names, internal_call_with_limit(MAX_DEMANGLED_BYTES, demangle_name, name)
	};
	session->names = entry;
	return entry->name ? entry->name : name;
}

static const char *get_string_attribute(Dwarf_Die *die, int attribute_name)
{
	Dwarf_Attribute attribute;

	return dw.dwarf_formstring(dw.dwarf_attr_integrate(die, attribute_name, &attribute));
}

static Dwarf_Word get_number_attribute(Dwarf_Die *die, int attribute_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;

	dw.dwarf_formudata(dw.dwarf_attr_integrate(die, attribute_name, &attribute), &number);
	return number;
}

/* clang emits no .debug_aranges, so its compilation units need a linear search. */
static bool find_unit(Dwarf *dwarf, Dwarf_Addr pc, Dwarf_Die *unit)
{
	Dwarf_CU *cu = NULL;

	if (dw.dwarf_addrdie(dwarf, pc, unit))
		return true;
	while (!dw.dwarf_get_units(dwarf, cu, &cu, NULL, NULL, unit, NULL))
		if (dw.dwarf_haspc(unit, pc) > 0)
			return true;
	return false;
}

/* Lists the calls inlined at @pc within @parent, the outermost first. */
static bool find_inlined_calls(Dwarf_Die *parent, Dwarf_Addr pc, Dwarf_Die *calls, size_t *count)
{
	Dwarf_Die die;

	for (int end = dw.dwarf_child(parent, &die); !end; end = dw.dwarf_siblingof(&die, &die)) {
		int tag = dw.dwarf_tag(&die);

		if (tag == DW_TAG_namespace && find_inlined_calls(&die, pc, calls, count))
			return true;
		if (dw.dwarf_haspc(&die, pc) <= 0)
			continue;
		if (tag == DW_TAG_inlined_subroutine && *count < MAX_INLINE_DEPTH - 1)
			calls[(*count)++] = die;
		find_inlined_calls(&die, pc, calls, count);
		return true;
	}
	return false;
}

/* On entry @locations[0] has the outermost function, from the symbol table. */
static size_t add_source_lines(Dwfl_Module *module, uintptr_t pc, struct source_location *locations)
{
	Dwarf_Die unit, calls[MAX_INLINE_DEPTH];
	Dwarf_Files *files = NULL;
	Dwarf_Line *line;
	Dwarf_Addr bias;
	Dwarf *dwarf = dw.dwfl_module_getdwarf(module, &bias);
	size_t count = 0;

	if (!dwarf || !find_unit(dwarf, pc - bias, &unit))
		return 1;
	line = dw.dwarf_getsrc_die(&unit, pc - bias);
	locations->file = dw.dwarf_linesrc(line, NULL, NULL);
	locations->directory = get_string_attribute(&unit, DW_AT_comp_dir);
	dw.dwarf_lineno(line, &locations->line);
	dw.dwarf_getsrcfiles(&unit, &files, NULL);
	find_inlined_calls(&unit, pc - bias, calls, &count);
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *call = &calls[count - 1 - i];
		const char *linkage_name =
			demangle ? get_string_attribute(call, DW_AT_linkage_name) : NULL;

		locations[i + 1] = locations[i];
		locations[i].function = linkage_name ? get_display_name(linkage_name) :
						       get_string_attribute(call, DW_AT_name);
		locations[i + 1].file = dw.dwarf_filesrc(
			files, get_number_attribute(call, DW_AT_call_file), NULL, NULL);
		locations[i + 1].line = (int)get_number_attribute(call, DW_AT_call_line);
	}
	return count + 1;
}

uintptr_t locate_function(const struct module_record *record, uintptr_t return_address,
			  struct source_location *location)
{
	uintptr_t pc = return_address - 1;
	const struct function *function;

	*location = (struct source_location){ .offset = return_address };
	if (!record)
		return 0;
	location->module = record->path;
	location->offset -= record->bias;
	if (!session || !load_acquire(&dw_is_loaded))
		return 0;
	function = find_function(get_expected_functions(record), pc);
	location->function = function ? function->name : NULL;
	return function ? pc - function->start : 0;
}

size_t locate_source(const struct module_record *record, uintptr_t return_address,
		     struct source_location *locations)
{
	Dwfl_Module *module;

	locate_function(record, return_address, locations);
	if (!record || !session || !load_acquire(&dw_is_loaded))
		return 1;
	locations->function = get_display_name(locations->function);
	module = open_module(record);
	return module ? add_source_lines(module, return_address - 1, locations) : 1;
}

uintptr_t symbolize_function(uintptr_t return_address, struct source_location *location)
{
	return locate_function(modules_find(return_address - 1), return_address, location);
}

size_t symbolize_address(uintptr_t return_address,
			 struct source_location locations[MAX_INLINE_DEPTH])
{
	return locate_source(modules_find(return_address - 1), return_address, locations);
}

void symbolize_backtrace(backtrace_id id, location_fn *visit, void *context)
{
	const struct backtrace *backtrace = depot_get_backtrace(id);

	for (size_t i = 0; backtrace && i < backtrace->depth; i++) {
		struct source_location locations[MAX_INLINE_DEPTH];
		size_t count = locate_source(modules_get_for_frame(id, i),
					     backtrace_get_pc(backtrace, i), locations);

		for (size_t j = 0; j < count; j++)
			if (!visit(&locations[j], context))
				return;
	}
}

const char *location_get_path(const struct source_location *location, char buffer[PATH_MAX])
{
	if (!location->file || *location->file == '/' || !location->directory ||
	    *location->directory != '/' ||
	    snprintf(buffer, PATH_MAX, "%s/%s", location->directory, location->file) >= PATH_MAX)
		return location->file;
	return buffer;
}

static void run_session(void)
{
	session->callback(session->argument);
	for (struct module *module; (module = session->modules); internal_free(module)) {
		session->modules = module->next;
		dw.dwfl_end(module->dwfl);
		internal_free(module->filtered_functions);
	}
	internal_free(session->filter);
	for (struct demangled_name *entry; (entry = session->names); internal_free(entry)) {
		session->names = entry->next;
		internal_free(entry->name);
	}
}

static void switch_to_session_locked(void (*callback)(void *argument), void *argument)
{
	sigset_t all_signals;

	session = internal_alloc(sizeof(*session), 1, false);
	if (!session)
		return callback(argument);
	memset(session, 0, offsetof(struct session, stack));
	session->callback = callback;
	session->argument = argument;
	getcontext(&session->session_context);
	session->session_context.uc_stack =
		(stack_t){ .ss_sp = session->stack, .ss_size = SESSION_STACK_BYTES };
	session->session_context.uc_link = &session->caller_context;
	/*
	 * Block signals: a handler would run with in_debug_runtime set, on the session's stack.
	 * sigfillset() omits glibc's own signals, which must stay blocked in a thread that has them
	 * so.
	 */
	sigfillset(&all_signals);
	sigorset(&session->session_context.uc_sigmask, &session->session_context.uc_sigmask,
		 &all_signals);
	makecontext(&session->session_context, run_session, 0);
	swapcontext(&session->caller_context, &session->session_context);
	internal_free(session);
	session = NULL;
}

void symbolizer_run(void (*callback)(void *argument), void *argument)
{
	bool was_in_runtime = debug_enter();
	int saved_errno = errno, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	lock_acquire(&symbolizer_lock);
	switch_to_session_locked(callback, argument);
	lock_release(&symbolizer_lock);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	debug_leave(was_in_runtime);
}
