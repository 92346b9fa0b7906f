// SPDX-License-Identifier: MIT
/* Loads and unloads the module over and over while users of every kind come and go. */
#include "module/module.h"

#define CYCLES 200
#define USERS 3
#define BYTES (16 * PAGE_BYTES)
#define MAX_PAUSE_US 150000
#define MAX_STAY_US 20000
#define REFUSALS_BEFORE_PAUSE 20

static struct shared {
	long visits;
	bool make_way; /* on a slow kernel the users would never all be away at once */
} *shared;

/* The descriptor keeps the module there for the rest. */
static void use_module(struct rng *rng)
{
	int fd = open(KARENA_DEVICE, O_RDONLY);
	struct fake_client client;

	if (fd < 0)
		return;
	client = client_create(BYTES, rng_below(rng, 2) ? 0 : NEVER_MS);
	close(fd);
	client_mark_idle(&client, 1, client.pages - 1);
	if (rng_below(rng, 2) && !fork_child())
		pause();
	usleep(rng_below(rng, MAX_STAY_US));
	CHECK(client_is_filled(&client, 0, 1, FILL_BYTE));
	__atomic_fetch_add(&shared->visits, 1, __ATOMIC_RELAXED);
}

static void come_and_go(uint64_t seed)
{
	struct rng rng = { seed };
	char text[512];

	for (;;) {
		int fd = open(PROC_HEAPS, O_RDONLY);
		struct rng childs = { rng_next(&rng) };
		pid_t child = fork_child();

		if (!child) {
			use_module(&childs);
			_exit(0);
		}
		CHECK(fd < 0 || read(fd, text, sizeof(text)) >= 0 || errno == EIO);
		close(fd);
		CHECK_OP(wait_for(child), ==, 0);
		if (!rng_below(&rng, 8))
			write_text("/proc/sys/vm/drop_caches", "2");
		do
			usleep(rng_below(&rng, MAX_PAUSE_US));
		while (__atomic_load_n(&shared->make_way, __ATOMIC_RELAXED));
	}
}

TEST(unload_and_load_repeatedly)
{
	struct rng rng = { 0 };
	pid_t users[USERS];
	long cycle_count = get_setting("TEST_ROUNDS", CYCLES), refusals = 0;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	for (int i = 0; i < USERS; i++)
		if (!(users[i] = fork_child()))
			come_and_go(i + 1);
	for (int cycle = 0; cycle < cycle_count; cycle++) {
		int error;

		usleep(rng_below(&rng, MAX_PAUSE_US));
		for (int tries = 0; (error = module_unload()) == EWOULDBLOCK; tries++, refusals++) {
			__atomic_store_n(&shared->make_way, tries >= REFUSALS_BEFORE_PAUSE,
					 __ATOMIC_RELAXED);
			usleep(1000);
		}
		__atomic_store_n(&shared->make_way, false, __ATOMIC_RELAXED);
		ASSERT_EQ(0, error);
		ASSERT_EQ(0, module_load());
	}
	for (int i = 0; i < USERS; i++)
		end_child(users[i]);
	WAIT_UNTIL(!read_total("anchors"));
	TH_LOG("%ld cycles, %ld users, %ld refusals", cycle_count, shared->visits, refusals);
	EXPECT_LT(cycle_count / 2, shared->visits);
	EXPECT_LT(0, refusals);
}

TEST_HARNESS_MAIN
