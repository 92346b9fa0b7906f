/* SPDX-License-Identifier: MIT */
/* Each thread's free lists, and the lazy sweep that refills them. Nothing here collects. */
#ifndef KARENA_GC_MUTATOR_H
#define KARENA_GC_MUTATOR_H

#include "gc/free_list.h"
#include "gc/state.h"

/* The kinds below this have an inline allocation path. */
#define FAST_KINDS COLLECTED_ROOT

/* By kind and then by size class. Each is NULL before its first use, and once the thread exits. */
extern HIDDEN THREAD_LOCAL struct free_list *own_free_lists[FAST_KINDS];

void mutators_init(void);

/* Returns the caller's lists for @kind by size class, or NULL if it has none yet. */
struct free_list *mutator_find_lists(enum collected kind);
/* Creates them, after gc_init(). Returns NULL without memory. */
struct free_list *mutator_create_lists(enum collected kind);
/* Whether the caller's lists have to be destroyed by hand, since its destructor has run. */
bool mutator_needs_manual_cleanup(void);
void mutator_destroy(void);

/* These fill an empty @list, from its slab or from another. The second fails without memory. */
bool mutator_refill(struct free_list *list, enum collected kind);
bool mutator_refill_from_new_slab(struct free_list *list, enum collected kind, size_t cls);

/* Empties @list, and more of its slab, into a chain that is linked through each first word. */
void mutator_take_chain(struct free_list *list, enum collected kind, void **head);

/* Puts a small block back on the caller's list, if it came from the word that is there. */
bool mutator_put_back(const struct block *block);

/* What the caller has allocated and not yet added to gc.allocated_bytes. */
size_t mutator_get_unreported_bytes(void);

/* With the world stopped: takes every slab back, and marks the slots on the lists. */
void mutators_begin_marking_locked(void);

void mutators_reinit_child(void);

#endif /* KARENA_GC_MUTATOR_H */
