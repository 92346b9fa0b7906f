// SPDX-License-Identifier: MIT
#include "heap/resident.h"

#include <link.h>
#include <string.h>

#include "arena/locked.h"
#include "core/mmap_block.h"
#include "core/trim.h"
#include "heap/heap.h"
#include "heap/paging.h"

static char *map(size_t bytes)
{
	char *start = locked_map(bytes, PAGEMAP_UNIT_BYTES);

	if (!start || pagemap_ensure_leaves(start, bytes))
		return start;
	os_unmap(start, bytes);
	return fail(ENOMEM);
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address)
{
	for (const ElfW(Phdr) *part = object->dlpi_phdr;
	     part < object->dlpi_phdr + object->dlpi_phnum; part++)
		if (part->p_type == PT_LOAD &&
		    address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
			return true;
	return false;
}

static int warm_if_it_holds(struct dl_phdr_info *object, size_t size, void *address)
{
	(void)size;
	if (!holds(object, (uintptr_t)address))
		return 0;
	for (const ElfW(Phdr) *part = object->dlpi_phdr;
	     part < object->dlpi_phdr + object->dlpi_phnum; part++) {
		const char *start = (const char *)(object->dlpi_addr + part->p_vaddr);

		if (part->p_type != PT_LOAD || !(part->p_flags & PF_R))
			continue;
		for (const char *page = ptr_align_down(start, page_bytes);
		     page < start + part->p_filesz; page += page_bytes)
			(void)*(const volatile char *)page;
	}
	return 1;
}

/* Faults in the code and constants of the object that holds @address. */
static void warm_object(const void *address)
{
	dl_iterate_phdr(warm_if_it_holds, (void *)address);
}

/* Faults in what the heap's calls only read: their code, and the entries that free() tries. */
static void warm(const struct resident *resident)
{
	warm_object((const void *)warm);
	warm_object((const void *)memcpy);
	for (size_t offset = 0; offset < resident->bytes; offset += PAGEMAP_UNIT_BYTES)
		(void)load_acquire(&pagemap_lookup_fast(resident->start + offset)->slots);
}

static bool populate(struct resident *resident, const struct block_ops *ops)
{
	resident->start = map(resident->bytes);
	if (!resident->start)
		return false;
	pagemap_set_client_range(resident->start, resident->bytes, ops);
	resident->entry = arena_list_plain(resident->start, resident->bytes);
	mmap_block_count(1, (ptrdiff_t)resident->bytes);
	warm(resident);
	return true;
}

struct resident *resident_create(size_t bytes, const struct block_ops *ops)
{
	struct shard *shard = client_get_shard();
	struct resident *resident;

	bytes = align_up(bytes, page_bytes);
	resident = meta_alloc(shard, sizeof(*resident));
	if (!resident || !paging_add_plain(bytes)) {
		meta_free(shard, resident);
		return fail(ENOMEM);
	}
	*resident = (struct resident){ .bytes = bytes, .shard = shard };
	trim_poll(bytes);
	if (populate(resident, ops))
		return resident;
	pages_remove_plain(bytes);
	meta_free(shard, resident);
	return NULL;
}

void resident_forget(struct resident *resident)
{
	pagemap_clear_client_range(resident->start, resident->bytes);
	arena_delist(resident->entry);
	mmap_block_count(-1, -(ptrdiff_t)resident->bytes);
	pages_remove_plain(resident->bytes);
	meta_free(resident->shard, resident);
}

void resident_destroy(struct resident *resident)
{
	struct resident gone = *resident;

	resident_forget(resident);
	os_unmap(gone.start, gone.bytes);
}
