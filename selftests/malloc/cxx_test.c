// SPDX-License-Identifier: MIT
/* The C++ operators, in every form. */
#include <dlfcn.h>
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"
#include "malloc/operators.h"

#define IMPOSSIBLE_BYTES ((size_t)1 << 60)
#define PAIRS_END (operator_pairs + operator_pair_count)

TEST(the_operators_are_karenas)
{
	static const char *const names[] = { "_Znwm", "_Znam", "_ZdlPv", "_ZdlPvm",
					     "_ZnwmSt11align_val_t" };
	Dl_info symbol;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ASSERT_NE(0, dladdr(dlsym(RTLD_DEFAULT, names[i]), &symbol));
		EXPECT_CONTAINS(symbol.dli_fname, "libkarena");
	}
}

TEST(each_form_allocates_and_frees)
{
	static const size_t sizes[] = { 0, 1, SMALL_BYTES, 5000, LARGE_BYTES, HUGE_BYTES };
	long before = live_bytes();

	for (const struct operators *pair = operator_pairs; pair < PAIRS_END; pair++)
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			void *block = pair->allocate(sizes[i]);

			EXPECT_TRUE(is_aligned(block, pair->aligned ? OPERATOR_ALIGNMENT : 16));
			EXPECT_GE(malloc_usable_size(block), sizes[i]);
			pair->release(block, sizes[i]);
			pair->release(NULL, sizes[i]);
			ASSERT_EQ(before, live_bytes())
			TH_LOG("%s, %zu bytes", pair->name, sizes[i]);
		}
}

static void check_failure(const struct operators *pair, struct attempt attempt)
{
	if (attempt.block || attempt.handler_calls != 3 || attempt.threw_bad_alloc == pair->nothrow)
		check_failed(__FILE__, __LINE__, "%s: block %p, %d handler calls, threw %d",
			     pair->name, attempt.block, attempt.handler_calls,
			     attempt.threw_bad_alloc);
}

TEST(failure_runs_the_handler_then_throws_or_gives_null)
{
	for (const struct operators *pair = operator_pairs; pair < PAIRS_END; pair++)
		check_failure(pair, new_with_resigning_handler(pair, IMPOSSIBLE_BYTES));
}

TEST(a_handlers_exception_passes_through_or_gives_null)
{
	for (const struct operators *pair = operator_pairs; pair < PAIRS_END; pair++)
		check_failure(pair, new_with_throwing_handler(pair, IMPOSSIBLE_BYTES));
}

SCENARIO(free_a_reserve)
{
	for (const struct operators *pair = operator_pairs; pair < PAIRS_END; pair++) {
		struct attempt attempt = new_with_reserve(pair, 40 * MIB, malloc(40 * MIB));

		CHECK(attempt.block);
		CHECK_OP(attempt.handler_calls, ==, 1);
		pair->release(attempt.block, 40 * MIB);
	}
}

TEST(a_handler_that_frees_memory_makes_new_succeed)
{
	EXPECT_SCENARIO(free_a_reserve, "limit=64M");
}

TEST(containers_work_and_leak_nothing)
{
	long before = live_bytes();

	EXPECT_EQ(2000 * 1999 / 2, use_containers(2000));
	EXPECT_EQ(before, live_bytes());
}

TEST_HARNESS_MAIN
