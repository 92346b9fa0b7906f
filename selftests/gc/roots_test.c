// SPDX-License-Identifier: MIT
/* Each place that keeps a block alive, holding its only pointer; and those that do not. */
#include <dlfcn.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "gc/probes.h"
#include "lib/harness.h"

#define STACK_BYTES (128 * KIB)

/* A thread that holds a pointer says so, and lets go when it is told. */
static sem_t is_holding, may_let_go;

static void hold(void)
{
	sem_post(&is_holding);
	while (sem_wait(&may_let_go))
		;
}

/* @holder makes probe 0 watch a block that only it holds, across hold(). */
static void check_thread_holds(void *(*holder)(void *), const pthread_attr_t *attributes)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, attributes, holder, NULL));
	while (sem_wait(&is_holding))
		;
	collect();
	collect();
	CHECK(is_intact(0));
	sem_post(&may_let_go);
	join_thread(thread);
	collect();
	CHECK(!is_alive(0));
}

static void check_word_holds(void **word)
{
	plant(0, word);
	collect();
	CHECK(is_intact(0));
	*(void *volatile *)word = NULL;
	collect();
	CHECK(!is_alive(0));
}

static void check_word_is_no_root(void **word)
{
	plant(0, word);
	collect();
	CHECK(!is_alive(0));
}

static __thread void *in_tls;

TEST(own_data_stack_and_tls)
{
	static void *in_bss, *in_data = &in_data;
	void *on_stack;

	check_word_holds(&in_bss);
	check_word_holds(&in_data);
	check_word_holds(&on_stack);
	check_word_holds(&in_tls);
}

static void *hold_on_stack(void *unused)
{
	void *word;

	plant(0, &word);
	hold();
	opaque(&word);
	return unused;
}

static void *hold_in_tls(void *unused)
{
	plant(0, &in_tls);
	hold();
	return unused;
}

TEST(threads_that_never_called_the_collector)
{
	check_thread_holds(hold_on_stack, NULL);
	check_thread_holds(hold_in_tls, NULL);
}

TEST(a_stack_from_malloc)
{
	char *stack = malloc(STACK_BYTES);
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_BYTES);
	check_thread_holds(hold_on_stack, &attributes);
	check_thread_holds(hold_in_tls, &attributes);
	free(stack);
}

static void *volatile handed_over;
static volatile int spinning;

/* Moves handed_over into a register, and spins with no other copy. */
#if defined(__x86_64__)
#define HOLD_IN(name, load, clobber)                                                       \
	static void *name(void *unused)                                                    \
	{                                                                                  \
		__asm__ volatile(load "; movq $0, %0; movl $1, %1; 1: cmpl $0, %1; jne 1b" \
				 : "+m"(handed_over), "+m"(spinning)                       \
				 :                                                         \
				 : #clobber, "cc");                                        \
		return unused;                                                             \
	}
HOLD_IN(hold_in_scratch, "movq %0, %%r11", r11)
HOLD_IN(hold_in_saved, "movq %0, %%r14", r14)
HOLD_IN(hold_in_vector, "movhps %0, %%xmm9", xmm9)
#else
#define HOLD_IN(name, load, clobber)                                          \
	static void *name(void *unused)                                       \
	{                                                                     \
		__asm__ volatile(load "; str xzr, %0; mov w9, 1; str w9, %1;" \
				      "1: ldr w9, %1; cbnz w9, 1b"            \
				 : "+m"(handed_over), "+m"(spinning)          \
				 :                                            \
				 : #clobber, "x9");                           \
		return unused;                                                \
	}
HOLD_IN(hold_in_scratch, "ldr x11, %0", x11)
HOLD_IN(hold_in_saved, "ldr x24, %0", x24)
HOLD_IN(hold_in_vector, "ldr d20, %0", v20)
#endif

TEST(registers_of_a_running_thread)
{
	void *(*const holders[])(void *) = { hold_in_scratch, hold_in_saved, hold_in_vector };

	for (int i = 0; i < 3; i++) {
		pthread_t thread;

		plant(0, (void **)&handed_over);
		thread = start_thread(holders[i], NULL);
		while (!spinning)
			sched_yield();
		collect();
		EXPECT_TRUE(is_intact(0));
		spinning = 0;
		join_thread(thread);
		collect();
		EXPECT_FALSE(is_alive(0));
	}
}

static void collect_with_pointer_in_register(void)
{
#if defined(__x86_64__)
	register void *pointer __asm__("r15") = handed_over;
#else
	register void *pointer __asm__("x27") = handed_over;
#endif

	__asm__ volatile("" : "+r"(pointer));
	handed_over = NULL;
	karena_gc_collect();
	__asm__ volatile("" : : "r"(pointer));
}

TEST(registers_of_the_collecting_thread)
{
	plant(0, (void **)&handed_over);
	apart(collect_with_pointer_in_register);
	EXPECT_TRUE(is_intact(0));
}

static pthread_key_t key;

#if __has_attribute(zero_call_used_regs)
#define ZEROES_REGISTERS __attribute__((zero_call_used_regs("all")))
#else
#define ZEROES_REGISTERS /* clang before 15 */
#endif

/* A call leaves copies of its arguments in dead frames and in registers. */
static __attribute__((noinline)) ZEROES_REGISTERS void scrub(void)
{
	char frames[16 * KIB];

	explicit_bzero(frames, sizeof(frames));
}

static void *hold_in_key(void *unused)
{
	plant(0, (void **)&handed_over);
	pthread_setspecific(key, handed_over);
	handed_over = NULL;
	scrub();
	hold();
	return unused;
}

TEST(values_of_keys)
{
	pthread_key_t keys[100];

	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, pthread_key_create(&keys[i], NULL));
	/* glibc keeps the first 32 in the thread's descriptor, and the rest in malloc's blocks. */
	key = keys[0];
	check_thread_holds(hold_in_key, NULL);
	key = keys[90];
	check_thread_holds(hold_in_key, NULL);
}

static void *return_block(void *unused)
{
	(void)unused;
	return watched_block(0, 100);
}

TEST(the_result_of_a_thread_not_yet_joined)
{
	pthread_t thread = start_thread(return_block, NULL);

	while (count_entries("/proc/self/task") > 1)
		sched_yield();
	collect();
	EXPECT_TRUE(is_intact(0));
	join_thread(thread);
}

static void **(*tls_word)(void);

static void *hold_in_plugin_tls(void *unused)
{
	plant(0, tls_word());
	hold();
	return unused;
}

TEST(a_plugin_s_data_and_tls)
{
	/* The second load reuses the first one's number among the TLS modules. */
	for (int load = 0; load < 2; load++) {
		void *plugin = dlopen(build_path("selftests/gc/holder.so"), RTLD_NOW);

		ASSERT_NE(NULL, plugin);
		tls_word = dlsym(plugin, "tls_word");
		check_word_holds(dlsym(plugin, "in_data"));
		check_word_holds(dlsym(plugin, "in_bss"));
		check_word_holds(tls_word());
		check_thread_holds(hold_in_plugin_tls, NULL);
		plant(1, dlsym(plugin, "in_bss"));
		plant(2, tls_word());
		dlclose(plugin);
		collect();
		EXPECT_FALSE(is_alive(1) || is_alive(2));
	}
}

TEST(a_library_in_another_namespace)
{
	void *plugin = dlmopen(LM_ID_NEWLM, build_path("selftests/gc/holder.so"), RTLD_NOW);

	ASSERT_NE(NULL, plugin);
	tls_word = dlsym(plugin, "tls_word");
	check_word_holds(dlsym(plugin, "in_bss"));
	check_word_holds(tls_word());
}

static void hold_in_handler(int signal)
{
	void *word;

	(void)signal;
	plant(1, &word);
	hold();
	CHECK(is_intact(1));
	opaque(&word);
}

static __attribute__((noinline)) void interrupt_holder(void)
{
	void *word;

	plant(0, &word);
	raise(SIGUSR1);
	opaque(&word);
}

static void *hold_below_signal_stack(void *unused)
{
	char stack[STACK_BYTES];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	interrupt_holder();
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
	return unused;
}

TEST(a_thread_on_its_signal_stack)
{
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = hold_in_handler, .sa_flags = SA_ONSTACK },
		  NULL);
	check_thread_holds(hold_below_signal_stack, NULL);
}

static void collect_in_coroutine(void)
{
	void *word;

	plant(1, &word);
	collect();
	CHECK(is_intact(0) && is_intact(1));
	opaque(&word);
}

static void run_coroutines(void)
{
	void *stacks[] = { malloc(STACK_BYTES), map_table(STACK_BYTES),
			   karena_gc_alloc(STACK_BYTES) };
	ucontext_t caller, coroutine;
	void *word;

	for (volatile int i = 0; i < 3; i++) {
		plant(0, &word);
		getcontext(&coroutine);
		coroutine.uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
		coroutine.uc_link = &caller;
		makecontext(&coroutine, collect_in_coroutine, 0);
		swapcontext(&caller, &coroutine);
	}
	free(stacks[0]);
}

TEST(a_running_coroutine_and_the_stack_that_it_left)
{
	run_coroutines();
	apart(run_coroutines);
}

TEST(blocks_of_malloc_are_scanned_only_while_added)
{
	static void **block;

	block = malloc(4 * sizeof(void *));
	check_word_is_no_root(block + 3);
	check_word_is_no_root(map_table(KIB));
	ASSERT_EQ(0, karena_gc_add_roots(block, 4 * sizeof(void *)));
	check_word_holds(block + 3);
	ASSERT_EQ(0, karena_gc_remove_roots(block));
	check_word_is_no_root(block + 3);
	EXPECT_TRUE(karena_gc_remove_roots(block) == -1 && errno == ENOENT);
	EXPECT_TRUE(karena_gc_add_roots(NULL, 8) == -1 && errno == EINVAL);
	EXPECT_TRUE(karena_gc_add_roots(block, SIZE_MAX) == -1 && errno == EINVAL);
}

TEST(many_ranges)
{
	const size_t count = 200000;
	void **words = map_table(count * sizeof(void *));

	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, karena_gc_add_roots(words + i, sizeof(void *)));
	for (size_t i = 0; i < count / 2; i++)
		ASSERT_EQ(0, karena_gc_remove_roots(words + i));
	karena_gc_remove_roots_within(words, (count - 1) * sizeof(void *));
	check_word_holds(words + count - 1);
	check_word_is_no_root(words + count - 2);
	check_word_is_no_root(words);
}

TEST(excluded_data)
{
	static void *words[3];
	int left = 512;

	ASSERT_EQ(0, karena_gc_exclude_roots(&words[1], sizeof(void *)));
	check_word_holds(&words[0]);
	check_word_is_no_root(&words[1]);
	check_word_holds(&words[2]);
	while (--left)
		ASSERT_EQ(0, karena_gc_exclude_roots(&words[1], 0));
	EXPECT_TRUE(karena_gc_exclude_roots(words, 1) == -1 && errno == ENOSPC);
	check_word_holds(&words[0]);
}

static void make_first_blocks(void)
{
	watched_block(0, 100);
	watched_block(1, MIB);
	watched_block(2, 40 * MIB);
}

/* They start a slab, an arena or a mapping, and the allocator records each of those. */
SCENARIO(first_blocks)
{
	void *word;

	watch(3, word = karena_gc_alloc(8));
	apart(make_first_blocks);
	collect();
	CHECK(!is_alive(0) && !is_alive(1) && !is_alive(2) && is_alive(3));
	opaque(word);
}

TEST(the_allocator_s_own_records_keep_nothing)
{
	EXPECT_SCENARIO(first_blocks, NULL);
}

int main(int argc, char **argv)
{
	sem_init(&is_holding, 0, 0);
	sem_init(&may_let_go, 0, 0);
	return test_harness_run(argc, argv);
}
