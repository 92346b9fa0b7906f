// SPDX-License-Identifier: MIT
/* Uses libgc's calls through libgc's header. It must pass on libgc, and on karena. */
#define GC_THREADS
#include <gc/gc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/check.h"
#include "lib/memory.h"

#define MANY 1000
/* Stale pointers may keep a few. */
#define MOST 900

static int finalized;

static void count(void *block, void *data)
{
	CHECK(*(long *)block == 7 && data == &finalized);
	finalized++;
}

static void churn(void)
{
	for (int i = 0; i < 200000; i++)
		memset(GC_MALLOC(40), 0xff, 40);
	GC_gcollect();
}

static void check_blocks(void)
{
	char *text = GC_STRDUP("collected"), *grown = GC_REALLOC(GC_STRNDUP("abcdef", 3), MIB);
	char *aligned = GC_memalign(256, 100), *zeroed = GC_MALLOC(100);
	GC_word collections = GC_get_gc_no();
	void *result;

	churn();
	CHECK(GC_get_gc_no() > collections);
	CHECK(!strcmp(text, "collected") && !strcmp(grown, "abc") && !GC_strdup(NULL));
	CHECK((uintptr_t)aligned % 256 == 0 && is_filled(aligned, 0, 100));
	CHECK(is_filled(zeroed, 0, 100) && GC_size(zeroed) >= 100);
	CHECK(GC_base(zeroed + 50) == zeroed && !GC_base(&result) && GC_is_heap_ptr(text));
	CHECK(!GC_posix_memalign(&result, 64, 1) && GC_posix_memalign(&result, 3, 1));
	CHECK(GC_get_heap_size() >= GC_get_free_bytes() && GC_get_total_bytes() > 8000000);
	GC_FREE(zeroed);
	GC_FREE(aligned);
	GC_FREE(NULL);
	GC_disable();
	collections = GC_get_gc_no();
	churn();
	CHECK(GC_is_disabled() && GC_get_gc_no() == collections);
	GC_enable();
}

static void *finalizable(void)
{
	long *block = GC_MALLOC(40);
	GC_finalization_proc old;

	*block = 7;
	GC_REGISTER_FINALIZER(block, count, &finalized, &old, NULL);
	CHECK(!old);
	return block;
}

static void check_roots_and_finalizers(void)
{
	void **added = calloc(MANY, sizeof(void *)), **links = calloc(MANY, sizeof(void *));
	GC_word hidden = GC_HIDE_POINTER(GC_MALLOC_UNCOLLECTABLE(MANY * sizeof(void *)));
	int cleared = 0;

	GC_add_roots(added, added + MANY);
	for (int i = 0; i < MANY; i++) {
		((void **)GC_REVEAL_POINTER(hidden))[i] = finalizable();
		links[i] = added[i] = finalizable();
		CHECK(GC_GENERAL_REGISTER_DISAPPEARING_LINK(&links[i], links[i]) == GC_SUCCESS);
	}
	CHECK(GC_GENERAL_REGISTER_DISAPPEARING_LINK(links, *links) == GC_DUPLICATE);
	CHECK(GC_unregister_disappearing_link(links) && !GC_unregister_disappearing_link(links));
	churn();
	CHECK_OP(finalized, ==, 0);
	GC_remove_roots(added, added + MANY);
	churn();
	for (int i = 0; i < MANY; i++) {
		cleared += !links[i];
		GC_unregister_disappearing_link(&links[i]);
	}
	CHECK(finalized > MOST && finalized <= MANY && cleared > MOST);
	finalized = 0;
	GC_set_finalize_on_demand(1);
	GC_FREE(GC_REVEAL_POINTER(hidden));
	churn();
	CHECK(!finalized && GC_should_invoke_finalizers());
	CHECK(GC_invoke_finalizers() > MOST && finalized > MOST);
	free(added);
	free(links);
}

static void *copy_in_thread(void *text)
{
	struct GC_stack_base base;

	CHECK(GC_get_stack_base(&base) == GC_SUCCESS && (void *)&base < base.mem_base);
	CHECK(GC_thread_is_registered());
	churn();
	return GC_STRDUP(text);
}

static void check_threads(void)
{
	pthread_t threads[3];
	void *result;

	for (int i = 0; i < 3; i++)
		CHECK(!pthread_create(&threads[i], NULL, copy_in_thread, GC_STRDUP("passed")));
	for (int i = 0; i < 3; i++) {
		churn();
		CHECK(!pthread_join(threads[i], &result) && !strcmp(result, "passed"));
	}
}

static void *give_reserve(size_t size)
{
	return size ? &finalized : NULL;
}

static void check_hooks(void)
{
	CHECK(GC_get_warn_proc() && GC_get_oom_fn());
	GC_set_warn_proc(GC_ignore_warn_proc);
	CHECK(GC_get_warn_proc() == GC_ignore_warn_proc);
	CHECK(!GC_MALLOC(opaque_size(SIZE_MAX / 2)));
	GC_set_oom_fn(give_reserve);
	CHECK(opaque(GC_MALLOC_ATOMIC(opaque_size(SIZE_MAX / 2))) == &finalized);
}

int main(void)
{
	GC_INIT();
	GC_allow_register_threads();
	check_blocks();
	check_roots_and_finalizers();
	check_threads();
	check_hooks();
	puts("passed");
	return 0;
}
