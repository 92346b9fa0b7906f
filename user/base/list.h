/* SPDX-License-Identifier: MIT */
/* A doubly linked queue that is empty when zeroed, so that an unused one touches no page. */
#ifndef KARENA_BASE_LIST_H
#define KARENA_BASE_LIST_H

#include "base/util.h"

struct link {
	struct link *next, *prev;
};

struct list {
	struct link *first, *last;
};

#define list_entry(link, type, member) ((link) ? container_of(link, type, member) : NULL)

/* The body must not unlink @entry. */
/* NOLINTBEGIN(bugprone-macro-parentheses): @type and @entry form a declaration */
#define list_for_each_entry(entry, list, type, member)                     \
	for (type *entry = list_entry((list)->first, type, member); entry; \
	     (entry) = list_entry((entry)->member.next, type, member))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_append(struct list *list, struct link *link)
{
	link->next = NULL;
	link->prev = list->last;
	*(list->last ? &list->last->next : &list->first) = link;
	list->last = link;
}

static inline void list_remove(struct list *list, struct link *link)
{
	*(link->prev ? &link->prev->next : &list->first) = link->next;
	*(link->next ? &link->next->prev : &list->last) = link->prev;
}

/* Moves all of @from to the end of @list. */
static inline void list_splice(struct list *list, struct list *from)
{
	if (!from->first)
		return;
	from->first->prev = list->last;
	*(list->last ? &list->last->next : &list->first) = from->first;
	list->last = from->last;
	*from = (struct list){ NULL, NULL };
}

#endif /* KARENA_BASE_LIST_H */
