// SPDX-License-Identifier: MIT
#include "mark/nptl.h"

#include <dlfcn.h>
#include <limits.h>
#include <sys/auxv.h>

#include "arena/os.h"
#include "mark/nofault.h"

/* In a thread's state: it has ended, and its table of TLS may have been freed. */
#define TERMINATED 0x20
#define MIN_STACK_BYTES (16 * KIB)

/*
 * A hidden weak reference binds only in a static link. A default one would make the shared library
 * depend on the version GLIBC_PRIVATE.
 */
#define GET_STATIC_SYMBOL(name)                                         \
	({                                                              \
		extern HIDDEN __attribute__((weak)) const char(name)[]; \
		(const void *)(name);                                   \
	})
#define FIND_SYMBOL(name, is_complete) find_symbol(GET_STATIC_SYMBOL(name), #name, is_complete)
/* A dynamic glibc has the variable as a field of the loader's state. */
#define FIND_LOADER_VARIABLE(name, is_complete) \
	find_loader_variable(GET_STATIC_SYMBOL(name), "_thread_db_rtld_global_" #name, is_complete)

/* How glibc describes a field of a structure. */
struct field {
	u32 bits, count, offset;
};

struct list_head {
	const struct list_head *next, *prev;
};

/* Entry -1 of a thread's table of TLS holds its length, and entry 0 its generation. */
struct dtv {
	union {
		size_t counter;
		const char *block;
	};
	const void *to_free; /* NULL for static TLS */
};

/* The generation at which each module number was last assigned. */
struct slotinfo_list {
	size_t length;
	const struct slotinfo_list *next;
	struct {
		size_t generation;
		const void *map;
	} slots[];
};

/* Adjacent fields of a thread's descriptor, which no description names. */
struct stack_fields {
	const char *block;
	size_t bytes, guard_bytes;
};

/* Adjacent fields of a struct link_map, which no description names. */
struct header_fields {
	const ElfW(Phdr) * headers;
	ElfW(Addr) entry;
	ElfW(Half) header_count;
};

struct descriptor_part {
	size_t offset, bytes;
	range_fn *visit;
};

static struct {
	const struct field *list, *tid, *state, *dtv, *specific, *tls_module;
	const u32 *thread_bytes, *key_block_bytes, *thread_count;
	const struct list_head *used_stacks, *user_stacks, *cached_stacks;
	const struct slotinfo_list *const *slotinfo;
	const struct link_map *const *loader_state; /* it starts with the main program's link map */
	size_t static_tls_bytes, static_tls_align, header_fields_offset;
	bool is_ready;
} nptl;

static const void *find_symbol(const void *static_symbol, const char *name, bool *is_complete)
{
	const void *symbol =
		static_symbol || !*is_complete ? static_symbol : dlsym(RTLD_DEFAULT, name);

	*is_complete &= !!symbol;
	return symbol;
}

static const void *get_field(const void *base, const struct field *field)
{
	return (const char *)base + field->offset;
}

static const void *find_loader_variable(const void *static_symbol, const char *field_name,
					bool *is_complete)
{
	const struct field *field = find_symbol(static_symbol, field_name, is_complete);

	return static_symbol || !field ? static_symbol : get_field(nptl.loader_state, field);
}

static const void *find_loader_state(bool *is_complete)
{
	const void *const *pointer;

	if (GET_STATIC_SYMBOL(_dl_ns))
		return GET_STATIC_SYMBOL(_dl_ns);
	pointer = find_symbol(NULL, "__nptl_rtld_global", is_complete);
	return pointer ? *pointer : NULL;
}

/* Their values for the main program are in the auxiliary vector. Returns 0 if none matches. */
static size_t find_header_fields_offset(void)
{
	for (size_t offset = sizeof(struct link_map); offset < nptl.tls_module->offset;
	     offset += sizeof(word)) {
		const struct header_fields *fields =
			(const void *)((const char *)nptl_get_main_link_map() + offset);

		if ((uintptr_t)fields->headers == getauxval(AT_PHDR) &&
		    fields->header_count == getauxval(AT_PHNUM))
			return offset;
	}
	return 0;
}

/* Threads that race here store the same values. A lock would be held across the loader's. */
bool nptl_init(void)
{
	void (*get_static_info)(size_t *bytes, size_t *align);
	bool is_complete = true;

	if (load_acquire(&nptl.is_ready))
		return true;
	nptl.list = FIND_SYMBOL(_thread_db_pthread_list, &is_complete);
	nptl.tid = FIND_SYMBOL(_thread_db_pthread_tid, &is_complete);
	nptl.state = FIND_SYMBOL(_thread_db_pthread_cancelhandling, &is_complete);
	nptl.dtv = FIND_SYMBOL(_thread_db_pthread_dtvp, &is_complete);
	nptl.specific = FIND_SYMBOL(_thread_db_pthread_specific, &is_complete);
	nptl.tls_module = FIND_SYMBOL(_thread_db_link_map_l_tls_modid, &is_complete);
	nptl.thread_bytes = FIND_SYMBOL(_thread_db_sizeof_pthread, &is_complete);
	nptl.key_block_bytes = FIND_SYMBOL(_thread_db_sizeof_pthread_key_data_level2, &is_complete);
	nptl.thread_count = FIND_SYMBOL(__nptl_nthreads, &is_complete);
	get_static_info = FIND_SYMBOL(_dl_get_tls_static_info, &is_complete);
	nptl.loader_state = find_loader_state(&is_complete);
	nptl.used_stacks = FIND_LOADER_VARIABLE(_dl_stack_used, &is_complete);
	nptl.user_stacks = FIND_LOADER_VARIABLE(_dl_stack_user, &is_complete);
	nptl.slotinfo = FIND_LOADER_VARIABLE(_dl_tls_dtv_slotinfo_list, &is_complete);
	if (!is_complete)
		return false;
	/* No description names this list: it is the next field. */
	nptl.cached_stacks = GET_STATIC_SYMBOL(_dl_stack_cache) ?: nptl.user_stacks + 1;
	get_static_info(&nptl.static_tls_bytes, &nptl.static_tls_align);
	nptl.header_fields_offset = find_header_fields_offset();
	store_release(&nptl.is_ready, !!nptl.header_fields_offset);
	return nptl.header_fields_offset;
}

unsigned int nptl_get_thread_count(void)
{
	return load_acquire(nptl.thread_count);
}

/* glibc keeps its lists whole in the forward direction at every instant, for the sake of fork. */
static bool for_each_link(const struct list_head *head,
			  void (*visit)(const char *link, void *context), void *context)
{
	return foreign_list_for_each((struct foreign_list){ .head = head, .end = head }, visit,
				     context);
}

static bool for_each_unjoined(void (*visit)(const char *link, void *context), void *context)
{
	return for_each_link(nptl.used_stacks, visit, context) &&
	       for_each_link(nptl.user_stacks, visit, context);
}

static void visit_tid(const char *link, void *visit)
{
	word value;

	/* Both architectures are little-endian, and allow an unaligned load. */
	if (load_nofault(get_field(link - nptl.list->offset, nptl.tid), &value) &&
	    (pid_t)(uintptr_t)value > 0)
		((void (*)(pid_t))visit)((pid_t)(uintptr_t)value);
}

bool nptl_for_each_thread(void (*visit)(pid_t tid))
{
	return for_each_unjoined(visit_tid, visit);
}

/* The descriptor and the static TLS are at the top of the block that the fields describe. */
const char *nptl_find_stack_limit(const char *thread)
{
	const char *end = thread + *nptl.thread_bytes;
	size_t max_gap_bytes = nptl.static_tls_bytes + 2 * nptl.static_tls_align + page_bytes;

	/* Backwards, because the values of keys come earlier and can be anything. */
	for (const char *at = end - sizeof(struct stack_fields); at >= thread; at -= sizeof(word)) {
		const struct stack_fields *fields = (const void *)at;

		if (fields->block && fields->block < thread && fields->bytes >= MIN_STACK_BYTES &&
		    fields->guard_bytes < fields->bytes &&
		    (uintptr_t)fields->block + fields->bytes - (uintptr_t)end <= max_gap_bytes)
			return fields->block + fields->guard_bytes;
	}
	return NULL;
}

void nptl_visit_thread(const char *thread, range_fn *visit)
{
	const char *const *keys = get_field(thread, nptl.specific);
	size_t block_count =
		(size_t)nptl.specific->count * nptl.specific->bits / CHAR_BIT / sizeof(*keys);
	const char *end = thread + *nptl.thread_bytes;

#ifdef __x86_64__
	visit(end - nptl.static_tls_bytes, end);
#else
	visit(thread, end + nptl.static_tls_bytes);
#endif
	/* The first block of keys is within the descriptor. */
	for (size_t i = 1; i < block_count; i++)
		if (keys[i])
			visit(keys[i], keys[i] + *nptl.key_block_bytes);
}

static size_t get_module_generation(size_t module)
{
	const struct slotinfo_list *list = *nptl.slotinfo;

	for (; list && module >= list->length; list = list->next)
		module -= list->length;
	return list ? list->slots[module].generation : SIZE_MAX;
}

void nptl_visit_dynamic_tls(const char *thread, size_t module, size_t bytes, range_fn *visit)
{
	const struct dtv *dtv = *(const struct dtv *const *)get_field(thread, nptl.dtv);
	struct dtv header[2], entry;

	if (*(const int *)get_field(thread, nptl.state) & TERMINATED ||
	    !copy_nofault(header, dtv - 1, sizeof(header)))
		return;
	/* An entry older than the module belongs to an unloaded one that had its number. */
	if (module <= header[0].counter && header[1].counter >= get_module_generation(module) &&
	    copy_nofault(&entry, dtv + module, sizeof(entry)) && entry.to_free)
		visit(entry.block, entry.block + bytes);
}

static void visit_descriptor_part(const char *link, void *context)
{
	const struct descriptor_part *part = context;
	const char *start = link - nptl.list->offset + part->offset;

	part->visit(start, start + part->bytes);
}

bool nptl_visit_descriptors(range_fn *visit)
{
	return for_each_unjoined(visit_descriptor_part,
				 &(struct descriptor_part){ 0, *nptl.thread_bytes, visit });
}

void nptl_visit_cached(range_fn *visit)
{
	for_each_link(nptl.cached_stacks, visit_descriptor_part,
		      &(struct descriptor_part){ nptl.dtv->offset, sizeof(word), visit });
}

const struct link_map *nptl_get_main_link_map(void)
{
	return *nptl.loader_state;
}

bool nptl_read_link_map(const struct link_map *map, struct link_map_fields *fields)
{
	struct header_fields header_fields;
	word tls_module;

	if (!copy_nofault(&header_fields, (const char *)map + nptl.header_fields_offset,
			  sizeof(header_fields)) ||
	    !load_nofault(get_field(map, nptl.tls_module), &tls_module))
		return false;
	*fields = (struct link_map_fields){ header_fields.headers, header_fields.header_count,
					    (size_t)tls_module };
	return true;
}
