// SPDX-License-Identifier: MIT
/*
 * Drives the device with seeded nonsense as an unprivileged user, while a verifier of the same user
 * checks its own heap. A fuzzer may well kill itself; the next seed then takes its place.
 * TEST_SEED is the first seed and TEST_ROUNDS the number of them.
 */
#include "module/module.h"

#include <sys/uio.h>

#define DEFAULT_ROUNDS 40
#define STEPS 150 /* of each of a fuzzer's two threads */
#define CLIENT_COUNT 3
#define CLIENT_BYTES (2 * HUGE_BYTES)
#define YARD_PAGES 64
#define PRESSURE_PAUSE_US 500000
#define TIMEOUT_S 120
#define VERIFIER_BLOCKS 16
#define VERIFIER_BLOCK_BYTES (96 * KIB) /* too large for a thread's cache to keep */
#define VERIFIER_PAUSE_US 50000

/* Shared by every process of the trial. */
static struct tally {
	long steps;
	long verifier_turns;
	pid_t verifier;
} *tally;

static struct fake_client clients[CLIENT_COUNT];
static char *yard; /* where odd mappings go */
static int fds[4];

static const struct fake_client *any_client(struct rng *rng)
{
	return &clients[rng_below(rng, CLIENT_COUNT)];
}

static int *any_fd(struct rng *rng)
{
	return &fds[rng_below(rng, ARRAY_SIZE(fds))];
}

static char *in_yard(struct rng *rng)
{
	return yard + rng_below(rng, YARD_PAGES / 2) * PAGE_BYTES;
}

/* A page of a mapping that the module knows of. */
static char *any_page(struct rng *rng)
{
	const struct fake_client *client = any_client(rng);
	char *const pages[] = { (char *)client->state, (char *)client->states,
				(char *)client->hints, (char *)client->doorbell };

	if (!rng_below(rng, 8))
		return pages[rng_below(rng, ARRAY_SIZE(pages))];
	return rng_below(rng, 2) ? in_yard(rng) :
				   client_get_page(client, (long)rng_below(rng, client->pages));
}

static long any_length(struct rng *rng)
{
	return (rng_below(rng, 2) ? 1 : (long)rng_below(rng, YARD_PAGES / 2)) * PAGE_BYTES;
}

static uint64_t any_word(struct rng *rng)
{
	const uint64_t words[] = { 0,
				   1,
				   rng_below(rng, 2 * KARENA_MAX_ARENAS),
				   any_length(rng),
				   (uintptr_t)any_page(rng),
				   (uintptr_t)any_page(rng) + rng_below(rng, PAGE_BYTES),
				   1ULL << rng_below(rng, 64),
				   -rng_below(rng, 2 * PAGE_BYTES),
				   rng_next(rng) };

	return words[rng_below(rng, ARRAY_SIZE(words))];
}

/* The page may be gone or read-only by now, and this way that is no crash. */
static void poke(void *address, const void *data, size_t bytes)
{
	struct iovec from = { (void *)data, bytes }, to = { address, bytes };

	process_vm_writev(getpid(), &from, 1, &to, 1, 0);
}

static void call_ioctl(struct rng *rng)
{
	static const unsigned long commands[] = { KARENA_IOC_VERSION, KARENA_IOC_ATTACH,
						  KARENA_IOC_RELEASE, KARENA_IOC_STATS,
						  KARENA_IOC_TRIM };
	uint64_t request[sizeof(struct karena_heap_stats) / sizeof(uint64_t)] = { any_word(rng),
										  any_word(rng) };

	ioctl(*any_fd(rng), commands[rng_below(rng, ARRAY_SIZE(commands))],
	      rng_below(rng, 8) ? (void *)request : any_page(rng));
}

static void release(struct rng *rng)
{
	struct karena_range ranges[4];
	struct karena_release request = { (uintptr_t)ranges, rng_below(rng, ARRAY_SIZE(ranges) + 1),
					  0 };

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		ranges[i] = (struct karena_range){ (uintptr_t)any_page(rng),
						   rng_below(rng, 8) ? (uint64_t)PAGE_BYTES :
								       any_word(rng) };
	ioctl(*any_fd(rng), KARENA_IOC_RELEASE, &request);
}

static void trim_someone(struct rng *rng)
{
	struct karena_trim request = { .pid = rng_below(rng, 2) ? 0 : tally->verifier };

	ioctl(*any_fd(rng), KARENA_IOC_TRIM, &request);
}

static void attach_anew(struct rng *rng)
{
	struct karena_attach request = { (uintptr_t)any_page(rng), KARENA_ABI_VERSION, 0 };
	int fd = open(KARENA_DEVICE, rng_below(rng, 2) ? O_RDWR : O_RDONLY);

	ioctl(fd, KARENA_IOC_ATTACH, &request);
	dup2(fd, *any_fd(rng));
	close(fd);
}

static void map_oddly(struct rng *rng)
{
	static const off_t offsets[] = { KARENA_OFFSET_ARENA, KARENA_OFFSET_ANCHOR,
					 KARENA_OFFSET_RESIDENT };
	static const int extras[] = {
		0, 0, 0, MAP_POPULATE, MAP_LOCKED, MAP_NORESERVE, MAP_GROWSDOWN
	};
	int flags = (rng_below(rng, 3) ? MAP_SHARED : MAP_PRIVATE) |
		    extras[rng_below(rng, ARRAY_SIZE(extras))];

	(void)!mmap(in_yard(rng), any_length(rng), (int)rng_below(rng, 4), flags | MAP_FIXED,
		    *any_fd(rng), offsets[rng_below(rng, ARRAY_SIZE(offsets))]);
}

static void remap(struct rng *rng)
{
	long bytes = any_length(rng);

	mremap(rng_below(rng, 4) ? in_yard(rng) : any_page(rng), bytes,
	       rng_below(rng, 2) ? bytes : any_length(rng),
	       MREMAP_MAYMOVE | MREMAP_FIXED | (rng_below(rng, 4) ? 0 : MREMAP_DONTUNMAP),
	       in_yard(rng));
}

static void change_mapping(struct rng *rng)
{
	static const int advice[] = { MADV_DONTNEED,	  MADV_FREE,	   MADV_DONTFORK,
				      MADV_DOFORK,	  MADV_WIPEONFORK, MADV_PAGEOUT,
				      MADV_COLD,	  MADV_REMOVE,	   MADV_POPULATE_READ,
				      MADV_POPULATE_WRITE };
	char *page = any_page(rng);

	switch (rng_below(rng, 8)) {
	case 0:
		munmap(page, PAGE_BYTES);
		break;
	case 1:
		mprotect(page, PAGE_BYTES, (int)rng_below(rng, 4));
		break;
	case 2:
		mlock(page, PAGE_BYTES);
		break;
	default:
		madvise(page, PAGE_BYTES, advice[rng_below(rng, ARRAY_SIZE(advice))]);
	}
}

static void spoil_state(struct rng *rng)
{
	uint64_t word = any_word(rng), *state = (uint64_t *)any_client(rng)->state;
	size_t words = sizeof(struct client_state) / sizeof(word);
	size_t table = offsetof(struct client_state, table) / sizeof(word);

	/* The words that matter most are the first of the root and those of the table. */
	poke(state + (rng_below(rng, 2) * table + rng_below(rng, 8)) % words, &word, sizeof(word));
}

static void give_and_ring(struct rng *rng)
{
	const struct fake_client *client = any_client(rng);
	uint8_t states[KARENA_CHUNK_PAGES], hints[2] = { 1, 1 };
	struct iovec source = { (void *)(rng_below(rng, 4) ? client->doorbell : in_yard(rng)), 1 };
	long first = (long)rng_below(rng, client->pages / 2);
	int ends[2];

	memset(states, rng_below(rng, 4) ? KARENA_PAGE_IDLE : (int)rng_next(rng), sizeof(states));
	/* So that there is memory to release. */
	poke(client_get_page(client, first), hints, 1);
	poke(client->states + first, states, rng_below(rng, sizeof(states)));
	poke(client->hints, hints, sizeof(hints));
	/* The kernel reads the doorbell for us, in case it is gone. */
	if (!pipe(ends)) {
		(void)!writev(ends[1], &source, 1);
		close(ends[0]);
		close(ends[1]);
	}
}

static void read_proc(struct rng *rng)
{
	static const char *const paths[] = { PROC_STATS, PROC_HEAPS, PROC_CLASSES };
	int fd = open(paths[rng_below(rng, ARRAY_SIZE(paths))], O_RDONLY);
	char text[256];

	(void)!pread(fd, text, rng_below(rng, sizeof(text)), (off_t)rng_below(rng, 200));
	close(fd);
}

static void take_steps(struct rng *rng, int steps);

/* The child takes a few steps and execs or exits, unless it is killed first. */
static void branch(struct rng *rng)
{
	uint64_t fate = rng_next(rng);
	pid_t child = rng_below(rng, 4) ? -1 : _Fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		take_steps(&(struct rng){ fate }, 4);
		if (fate % 4 == 0)
			execl("/bin/true", "true", NULL);
		_exit(0);
	}
	if (child > 0 && fate % 4 == 1)
		kill(child, SIGKILL);
}

static void take_steps(struct rng *rng, int steps)
{
	static void (*const actions[])(struct rng *) = {
		call_ioctl,    release,	  trim_someone,	  attach_anew, map_oddly,
		map_oddly,     remap,	  change_mapping, spoil_state, give_and_ring,
		give_and_ring, read_proc, branch,
	};

	while (steps--) {
		actions[rng_below(rng, ARRAY_SIZE(actions))](rng);
		__atomic_fetch_add(&tally->steps, 1, __ATOMIC_RELAXED);
	}
}

static void *second_thread(void *rng)
{
	take_steps(rng, STEPS);
	return NULL;
}

/* Its second thread is still at work when it exits. */
static void fuzz(uint64_t seed)
{
	static struct rng first, second;

	first.state = seed;
	second.state = ~seed;
	alarm(TIMEOUT_S);
	signal(SIGCHLD, SIG_IGN);
	yard = map_table(YARD_PAGES * PAGE_BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = device_open();
	for (int i = 0; i < CLIENT_COUNT; i++) {
		clients[i] = client_prepare(CLIENT_BYTES, i == 0 ? NEVER_MS : 0);
		client_attach(&clients[i]);
		CHECK(!madvise(clients[i].start, HUGE_BYTES, MADV_HUGEPAGE));
		client_fill(&clients[i], 0, 1);
	}
	/* The worker has a turn at this one before the steps begin; pressure may have one at the
	 * first. */
	client_mark_idle(&clients[1], 0, 1);
	client_mark_idle(&clients[0], 0, 1);
	usleep(PRESSURE_PAUSE_US / 2);
	start_thread(second_thread, &second);
	take_steps(&first, STEPS);
	_exit(0);
}

/* The fuzzers are forked from the same parent, so they share its addresses and some of its pages.
 */
static void verifier(char **blocks, size_t bytes)
{
	struct rng rng = { 0 };

	for (;; tally->verifier_turns++) {
		size_t renewed = rng_below(&rng, VERIFIER_BLOCKS / 2);

		for (int i = 0; i < VERIFIER_BLOCKS; i++)
			CHECK(is_filled(blocks[i], i + 1, bytes));
		free(blocks[renewed]);
		usleep(VERIFIER_PAUSE_US);
		blocks[renewed] = memset(touch(malloc(bytes), bytes), (int)renewed + 1, bytes);
	}
}

static void run_rounds(void *unused __attribute__((unused)))
{
	const long first = get_setting("TEST_SEED", 1),
		   rounds = get_setting("TEST_ROUNDS", DEFAULT_ROUNDS);
	const size_t bytes = VERIFIER_BLOCK_BYTES;
	char *blocks[VERIFIER_BLOCKS];
	long deaths = 0;
	pid_t pid;

	switch_user(ALICE);
	for (int i = 0; i < VERIFIER_BLOCKS; i++)
		blocks[i] = memset(touch(malloc(bytes), bytes), i + 1, bytes);
	pid = fork_child();
	if (!pid)
		verifier(blocks, bytes);
	tally->verifier = pid;
	for (long seed = first; seed < first + rounds; seed++) {
		pid_t fuzzer = fork_child();

		if (!fuzzer)
			fuzz(seed);
		deaths += wait_for(fuzzer) != 0;
		if (waitpid(pid, NULL, WNOHANG))
			check_failed(__FILE__, __LINE__, "the verifier died during seed %ld", seed);
	}
	end_child(pid);
	printf("%ld seeds, %ld steps, %ld fuzzers died, %ld turns of the verifier", rounds,
	       tally->steps, deaths, tally->verifier_turns);
	fflush(stdout);
}

static void press(void)
{
	for (;;) {
		usleep(PRESSURE_PAUSE_US);
		cgroup_reclaim(MIB);
	}
}

TEST(the_verifier_loses_no_byte)
{
	long anchors = read_total("anchors");
	struct outcome outcome;
	pid_t presser;

	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	swap_on();
	cgroup_create(0);
	cgroup_write("memory.swap.max", "max");
	cgroup_enter();
	presser = fork_child();
	if (!presser)
		press();
	run_function(&outcome, run_rounds, NULL);
	EXPECT_SUCCESS(&outcome);
	TH_LOG("%s", outcome.out);
	end_child(presser);
	cgroup_remove();
	check_detached_and_reclaimed(anchors);
}

TEST_HARNESS_MAIN
