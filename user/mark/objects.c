// SPDX-License-Identifier: MIT
#include "mark/objects.h"

#include "mark/nofault.h"

struct walk {
	void (*visit)(const struct object *object, void *context);
	void *context;
};

static struct segment get_segment(const struct link_map *map, const ElfW(Phdr) * header)
{
	const char *start = (const char *)(map->l_addr + header->p_vaddr);

	return (struct segment){ start, start + header->p_memsz };
}

/* dlclose() unmaps an object before it unlinks it, and something else can be mapped there. */
static bool read_object(const struct link_map *map, const struct link_map_fields *fields,
			struct object *object)
{
	const void *dynamic_section = NULL;
	ElfW(Phdr) header;

	*object = (struct object){ .name = map->l_name, .tls_module = fields->tls_module };
	for (size_t i = 0; i < fields->header_count; i++) {
		if (!copy_nofault(&header, fields->headers + i, sizeof(header)))
			return false;
		if (header.p_type == PT_DYNAMIC)
			dynamic_section = get_segment(map, &header).start;
		else if (header.p_type == PT_GNU_RELRO)
			object->relro = get_segment(map, &header);
		else if (header.p_type == PT_TLS)
			object->tls_bytes = header.p_memsz;
	}
	return dynamic_section == map->l_ld;
}

static void visit_link_map(const char *node, void *context)
{
	const struct walk *walk = context;
	struct link_map_fields fields;
	struct object object;
	struct link_map map;
	ElfW(Phdr) header;

	if (!copy_nofault(&map, node, sizeof(map)) ||
	    !nptl_read_link_map((const struct link_map *)node, &fields) ||
	    !read_object(&map, &fields, &object))
		return;
	for (size_t i = 0; i < fields.header_count; i++) {
		if (!copy_nofault(&header, fields.headers + i, sizeof(header)) ||
		    header.p_type != PT_LOAD || !(header.p_flags & PF_W))
			continue;
		if (object.writable_count == OBJECT_MAX_SEGMENTS) {
			walk->visit(&object, walk->context);
			object.writable_count = 0;
		}
		object.writable[object.writable_count++] = get_segment(&map, &header);
	}
	walk->visit(&object, walk->context);
}

static bool visit_namespace(const struct link_map *const *first_map, struct walk *walk)
{
	struct foreign_list list = { .head = first_map,
				     .next_offset = offsetof(struct link_map, l_next) };

	return foreign_list_for_each(list, visit_link_map, walk);
}

/* By DT_DEBUG, because the symbol _r_debug can be a stale copy in the main program. */
static const struct r_debug_extended *find_second_namespace(const struct link_map *main_map)
{
	for (const ElfW(Dyn) *entry = main_map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		const struct r_debug_extended *first =
			(const struct r_debug_extended *)entry->d_un.d_ptr;

		if (entry->d_tag == DT_DEBUG && first && first->base.r_version >= 2)
			return first->r_next;
	}
	return NULL;
}

bool objects_for_each(void (*visit)(const struct object *object, void *context), void *context)
{
	const struct link_map *main_map = nptl_get_main_link_map();
	struct walk walk = { visit, context };
	bool is_complete = visit_namespace(&main_map, &walk);

	for (const struct r_debug_extended *other = find_second_namespace(main_map); other;
	     other = other->r_next)
		is_complete &=
			visit_namespace((const struct link_map *const *)&other->base.r_map, &walk);
	return is_complete;
}
