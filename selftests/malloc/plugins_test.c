// SPDX-License-Identifier: MIT
/* Libraries that a C program loads: with their own C++ runtime, -z initfirst or RTLD_DEEPBIND. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

#include "lib/harness.h"
#include "malloc/plugins/failing_new.h"

#define IMPOSSIBLE_BYTES ((size_t)1 << 60)
#define PLUGIN(name) "selftests/malloc/plugins/" name ".so"

static void *open_plugin(const char *name, int flags)
{
	void *plugin = dlopen(build_path(name), RTLD_NOW | flags);

	if (!plugin)
		check_failed(__FILE__, __LINE__, "%s", dlerror());
	return plugin;
}

static void check_new_fails(void *plugin, enum new_form first_form, size_t bytes)
{
	typeof(try_new) *call_new = dlsym(plugin, "try_new");

	for (enum new_form form = first_form; form < FORM_COUNT; form++)
		for (int handler_throws = 0; handler_throws <= 1; handler_throws++) {
			struct new_result result = call_new(form, bytes, handler_throws);

			CHECK(!result.block);
			CHECK_OP(result.handler_call_count, ==, HANDLER_CALL_LIMIT);
			CHECK_OP(result.threw_bad_alloc, ==,
				 form != FORM_NOTHROW && form != FORM_ALIGNED_NOTHROW);
		}
}

TEST(new_throws_in_a_plugin_with_a_shared_runtime)
{
	ASSERT_EQ(NULL, dlsym(RTLD_DEFAULT, "__cxa_throw"));
	check_new_fails(open_plugin(PLUGIN("new_shared"), 0), FORM_PLAIN, IMPOSSIBLE_BYTES);
}

TEST(new_throws_in_a_plugin_with_a_static_runtime)
{
	check_new_fails(open_plugin(PLUGIN("new_static"), 0), FORM_PLAIN, IMPOSSIBLE_BYTES);
}

TEST(new_throws_in_a_static_runtime_that_has_only_aligned_forms)
{
	check_new_fails(open_plugin(PLUGIN("new_static_aligned"), 0), FORM_ALIGNED,
			IMPOSSIBLE_BYTES);
}

TEST(each_plugin_gets_the_handler_of_its_own_runtime)
{
	void *shared = open_plugin(PLUGIN("new_shared"), 0);
	void *aligned = open_plugin(PLUGIN("new_static_aligned"), 0);
	void *plain = open_plugin(PLUGIN("new_static"), 0);

	check_new_fails(plain, FORM_PLAIN, IMPOSSIBLE_BYTES);
	check_new_fails(aligned, FORM_ALIGNED, IMPOSSIBLE_BYTES);
	ASSERT_EQ(0, dlclose(plain));
	ASSERT_EQ(0, dlclose(aligned));
	check_new_fails(shared, FORM_PLAIN, IMPOSSIBLE_BYTES);
}

TEST(a_global_runtime_interposes_on_a_static_one)
{
	open_plugin(PLUGIN("new_shared"), RTLD_GLOBAL);
	check_new_fails(open_plugin(PLUGIN("new_static"), 0), FORM_PLAIN, IMPOSSIBLE_BYTES);
}

SCENARIO(fail_new_with_the_heap_exhausted)
{
	void *plugins[] = { open_plugin(PLUGIN("new_static"), 0),
			    open_plugin(PLUGIN("new_shared"), 0) };

	/* A first failure allocates each runtime's thread-local exception state. */
	for (size_t i = 0; i < ARRAY_SIZE(plugins); i++)
		check_new_fails(plugins[i], FORM_PLAIN, IMPOSSIBLE_BYTES);
	for (size_t bytes = MIB; bytes; bytes -= bytes > KIB ? bytes / 8 : 1)
		while (opaque(malloc(bytes)))
			;
	for (size_t i = 0; i < ARRAY_SIZE(plugins); i++)
		check_new_fails(plugins[i], FORM_PLAIN, MIB);
}

TEST(new_throws_when_no_allocation_of_any_size_succeeds)
{
	EXPECT_SCENARIO(fail_new_with_the_heap_exhausted, "limit=32M");
}

SCENARIO(check_limit_after_early_malloc)
{
	const bool *allocated_before_libc = dlsym(RTLD_DEFAULT, "allocated_before_libc");

	CHECK(allocated_before_libc && *allocated_before_libc);
	CHECK(!opaque(malloc(100 * MIB)));
}

static const char *find_loader_path(void)
{
	Dl_info loader;

	CHECK(dladdr((void *)getauxval(AT_BASE), &loader));
	return loader.dli_fname;
}

TEST(options_apply_when_an_initfirst_library_allocates_before_libc_starts)
{
	char preload[3 * PATH_MAX], program[PATH_MAX];
	const char *env[] = { preload, "KARENA_OPTIONS=limit=64M",
			      "TEST_SCENARIO=check_limit_after_early_malloc", NULL };
	const char *argv[] = { NULL, program, "-?", NULL };
	struct outcome child;
	int length = sprintf(preload, "LD_PRELOAD=%s", build_path("libkarena.so"));

	sprintf(preload + length, ":%s", build_path(PLUGIN("early_malloc")));
	snprintf(program, sizeof(program), "%s", build_path("selftests/malloc/plugins_test"));
	run_program(&child, argv + 1, env);
	EXPECT_SUCCESS(&child);
	/* A loader that is run as a command removes its own arguments from the initial stack. */
	if (!getauxval(AT_BASE))
		return;
	argv[0] = find_loader_path();
	run_program(&child, argv, env);
	EXPECT_SUCCESS(&child);
}

static void free_duplicate_with_deep_binding(void *name)
{
	void (*free_duplicate)(const char *) =
		dlsym(open_plugin(name, RTLD_DEEPBIND), "free_duplicate");

	free_duplicate("text");
}

/* The workaround that docs/malloc.md gives. */
TEST(a_deepbind_plugin_that_is_linked_with_karena_frees_libcs_blocks)
{
	struct outcome child;

	run_function(&child, free_duplicate_with_deep_binding, PLUGIN("free_strdup"));
	EXPECT_SUCCESS(&child);
}

TEST_HARNESS_MAIN
