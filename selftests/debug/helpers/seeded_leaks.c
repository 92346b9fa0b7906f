// SPDX-License-Identifier: MIT
/*
 * Leaks from named functions, for suppressions and for the comparison with LeakSanitizer. They run
 * in a thread that exits, so no stale pointer stays on a stack.
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "cases.h"

#define UNPRIVILEGED_ID 65534

struct node {
	struct node *next;
	char padding[32];
};

static NOINLINE void leak_in_parser(void)
{
	for (int i = 0; i < 3; i++)
		hide_pointer(calloc(1, 100));
}

static NOINLINE void leak_in_parser_cache(void)
{
	hide_pointer(strdup("a string of 21 bytes"));
}

static NOINLINE struct node *create_child_node(struct node *next)
{
	struct node *node = hide_pointer(calloc(1, sizeof(*node)));

	node->next = next;
	return hide_pointer(node);
}

static NOINLINE void leak_list(struct node *children)
{
	struct node **head = hide_pointer(calloc(1, 16));

	*head = children;
	hide_pointer(head);
}

static void *leak_everything(void *)
{
	leak_in_parser();
	leak_in_parser_cache();
	leak_list(create_child_node(create_child_node(NULL)));
	return NULL;
}

static void leak(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, leak_everything, NULL));
	CHECK(!pthread_join(thread, NULL));
	printf("flushed");
}

static void leak_as_other_user(void)
{
	CHECK(!setuid(UNPRIVILEGED_ID));
	leak();
}

/* The child leaks only once its parent has exited. */
static void leak_in_orphan(void)
{
	int fds[2];
	char byte;

	CHECK(!pipe(fds));
	if (fork())
		return;
	close(fds[1]);
	CHECK(!read(fds[0], &byte, 1));
	leak();
}

int main(int, char **argv)
{
	static const struct helper_case cases[] = {
		CASE(leak), CASE(leak_as_other_user), CASE(leak_in_orphan), {}
	};

	return run_case(cases, argv[1]);
}
