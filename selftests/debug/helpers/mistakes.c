// SPDX-License-Identifier: MIT
/* One mistake for each name. A comment marks each line that a report has to give. */
#include <malloc.h>
#include <mcheck.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

struct node {
	struct node *next;
	long value;
};

static void *volatile kept;

/* Hides where a pointer came from, from the compiler and the linter. */
static void *hide(const void *pointer)
{
	__asm__ volatile("" : "+r"(pointer) : : "memory");
	return (void *)pointer;
}

static inline __attribute__((always_inline)) char *inlined(size_t bytes)
{
	return hide(malloc(bytes)); /* allocated */
}

static NOINLINE char *make(size_t bytes)
{
	return inlined(bytes); /* inlined */
}

static NOINLINE void release(void *block)
{
	free(hide(block)); /* freed */
}

static void bad_pointer(void)
{
	*(int *)hide((void *)42) = 1; /* bad_pointer */
}

static void uninitialised(void)
{
	struct node *node = (struct node *)make(sizeof(*node));

	node->next->value = 1; /* uninitialised */
}

static void wrong_size(void)
{
	int **rows = (int **)make(4 * sizeof(int));

	for (int i = 0; i < 4; i++)
		rows[i] = NULL;
	release(rows);
}

static void off_by_one(void)
{
	char *block = make(32);

	block[32] = 0; /* off_by_one */
	release(block);
}

static void unchecked_string(void)
{
	char *name = make(8);

	strcpy(name, hide("much too long"));
	release(name);
}

static void pointer_arithmetic(void)
{
	int *numbers = (int *)make(10 * sizeof(int));

	release(numbers + 4);
}

static NOINLINE int *address_of_local(void)
{
	int local = 1;

	return hide(&local);
}

static void dangling_local(void)
{
	kept = hide((void *)(long)*address_of_local());
}

static void free_of_local(void)
{
	release(address_of_local());
}

static void double_free(void)
{
	char *block = make(24);

	release(block);
	free(block); /* double_free */
}

static void handle_signal(int signal)
{
	char *block = make(signal);

	release(block);
	release(block);
}

/* Neither this frame nor the signal's has a fixed size. */
static NOINLINE void raise_below_array(size_t bytes)
{
	char array[bytes];

	hide(array);
	raise(SIGUSR1);
}

static void double_free_in_handler(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle_signal }, NULL);
	raise_below_array((size_t)hide((void *)1000));
}

static void use_after_free(void)
{
	char *block = make(24);

	release(block);
	block[5] = 1; /* use_after_free */
}

static void use_after_free_then_churn(void)
{
	use_after_free();
	for (int i = 0; i < 100000; i++)
		release(make(1000));
	_exit(0);
}

static void use_after_realloc(void)
{
	char *block = make(24);

	kept = realloc(hide(block), 25);
	block[0] = 1;
}

static void read_after_free(void)
{
	struct node *node = (struct node *)make(sizeof(*node));

	node->next = node;
	release(node);
	kept = node->next->next; /* read_after_free */
}

static void read_past_end(void)
{
	kept = ((void **)make(32))[4]; /* read_past_end */
}

static void underflow(void)
{
	char *block = make(24);

	block[-1] = 0;
	release(block);
}

static void long_underflow(void)
{
	char *block = make(24);

	memset(block - 32, 0, 32);
	release(block);
}

static void large_overflow(void)
{
	char *block = hide(memalign(4096, 1000000));

	block[1000000] = 0;
	release(block);
}

static void overflow_never_freed(void)
{
	make(13)[13] = 0;
}

static void many_overflows(void)
{
	for (int i = 0; i < 100000; i++)
		read_past_end();
}

static void *overflow_together(void *unused)
{
	static int arrived;
	char *block = make(32);

	__atomic_add_fetch(&arrived, 1, __ATOMIC_RELAXED);
	while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 2)
		;
	block[32] = 0;
	return unused;
}

static void overflow_in_two_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, overflow_together, NULL);
	overflow_together(NULL);
}

static struct node *make_list(int length)
{
	struct node *head = NULL;

	while (length--) {
		struct node *node = (struct node *)make(sizeof(*node));

		*node = (struct node){ head, length };
		head = node;
	}
	return head;
}

static void leak(void)
{
	for (volatile int i = 0; i < 3; i++)
		make(100); /* leak */
	make(200000);
}

static void partly_freed(void)
{
	release(make_list(5));
}

static void lost_cycle(void)
{
	struct node *head = make_list(3);

	head->next->next->next = head;
}

static void *leak_and_return(void *argument)
{
	leak();
	return argument;
}

static void leak_in_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, leak_and_return, NULL);
	pthread_join(thread, NULL);
}

static void *hold_on_stack(void *started)
{
	char *volatile block = make(77);

	pthread_barrier_wait(started);
	while (block)
		pause();
	return NULL;
}

/* Not a mistake: each block is held in another kind of place. */
static void reachable(void)
{
	static __thread void *volatile local;
	static pthread_barrier_t started;
	void **mapped =
		mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;

	kept = make_list(100000);
	local = make(10) + 5;
	mapped[1000] = make_list(2);
	mapped[1001] = make(100000);
	pthread_barrier_init(&started, NULL, 2);
	pthread_create(&thread, NULL, hold_on_stack, &started);
	pthread_barrier_wait(&started);
	if (!local)
		abort();
}

/* Nor is this: a large mapping that is touched in one place. */
static void reachable_from_sparse_mapping(void)
{
	const size_t bytes = 4UL << 30;
	void **mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	madvise(mapped, bytes, MADV_NOHUGEPAGE);
	mapped[bytes / sizeof(*mapped) / 3] = make_list(2);
}

static _Noreturn void *churn(void *unused)
{
	(void)unused;
	for (;;)
		release(make(40));
}

static void leak_and_wait(void)
{
	for (int i = 0; i < 100; i++)
		leak();
	puts("waiting");
	fflush(stdout);
	churn(NULL);
}

/* A signal frame has gaps, through which the marker would see what malloc() left on the stack. */
__attribute__((noinline)) static void clear_stack(void)
{
	char frames[16384];

	explicit_bzero(frames, sizeof(frames));
}

static void leak_and_exit_in_handler(void)
{
	leak();
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = exit }, NULL);
	ualarm(10000, 0);
	clear_stack();
	churn(NULL);
}

/* Not a mistake. With more threads than processors, some are always halted within free(). */
static void check_among_threads(void)
{
	pthread_t thread;

	for (int i = 0; i < 8; i++)
		pthread_create(&thread, NULL, churn, NULL);
	for (int i = 0; i < 100; i++) {
		usleep(1000);
		mcheck_check_all();
	}
}

static NOINLINE void deep_double_free(int depth)
{
	depth ? deep_double_free(depth - 1) : double_free();
	kept = NULL;
}

static void double_free_1000_deep(void)
{
	deep_double_free(1000);
}

static void print_status(enum mcheck_status status)
{
	printf("handler %d\n", status);
}

static void probes(void)
{
	char *early = make(10), *block;

	printf("%d\n", mprobe(early));
	mcheck(print_status);
	block = make(10);
	printf("%d\n", mprobe(block));
	block[-1] = 0;
	printf("%d\n", mprobe(block));
	block = make(10);
	release(block);
	printf("%d\n", mprobe(block));
	release(early);
}

static void check_all(void)
{
	mcheck(print_status);
	mcheck_check_all();
	overflow_never_freed();
	mcheck_check_all();
}

/* The handler's printf() allocates. */
static void handled_in_realloc(void)
{
	char *block;

	mcheck(print_status);
	block = make(10);
	block[10] = 0;
	kept = realloc(block, 20);
}

static void pedantic(void)
{
	mcheck_pedantic(NULL);
	overflow_never_freed();
	make(5000);
}

static void patterns(void)
{
	unsigned char *block = (unsigned char *)make(100), *zeroed = hide(calloc(1, 100));
	int fresh = block[99], freed;

	release(block);
	freed = block[99];
	printf("%x %x %x\n", fresh, freed, zeroed[99]);
}

static void perturbed(void)
{
	mallopt(M_PERTURB, 0x11);
	patterns();
}

#define MISTAKE(name) { #name, name }

static const struct {
	const char *name;
	void (*commit)(void);
} mistakes[] = {
	MISTAKE(bad_pointer),
	MISTAKE(uninitialised),
	MISTAKE(wrong_size),
	MISTAKE(off_by_one),
	MISTAKE(unchecked_string),
	MISTAKE(pointer_arithmetic),
	MISTAKE(dangling_local),
	MISTAKE(free_of_local),
	MISTAKE(double_free),
	MISTAKE(double_free_in_handler),
	MISTAKE(use_after_free),
	MISTAKE(use_after_free_then_churn),
	MISTAKE(use_after_realloc),
	MISTAKE(read_after_free),
	MISTAKE(read_past_end),
	MISTAKE(underflow),
	MISTAKE(long_underflow),
	MISTAKE(large_overflow),
	MISTAKE(overflow_never_freed),
	MISTAKE(many_overflows),
	MISTAKE(overflow_in_two_threads),
	MISTAKE(leak),
	MISTAKE(partly_freed),
	MISTAKE(lost_cycle),
	MISTAKE(leak_in_thread),
	MISTAKE(reachable),
	MISTAKE(reachable_from_sparse_mapping),
	MISTAKE(leak_and_wait),
	MISTAKE(leak_and_exit_in_handler),
	MISTAKE(check_among_threads),
	MISTAKE(double_free_1000_deep),
	MISTAKE(probes),
	MISTAKE(check_all),
	MISTAKE(handled_in_realloc),
	MISTAKE(pedantic),
	MISTAKE(patterns),
	MISTAKE(perturbed),
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < sizeof(mistakes) / sizeof(mistakes[0]); i++)
		if (!strcmp(argv[1], mistakes[i].name)) {
			mistakes[i].commit();
			return 0;
		}
	return 2;
}
