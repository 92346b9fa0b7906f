// SPDX-License-Identifier: MIT
#include "module/fake_client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "lib/memory.h"
#include "module/machine.h"

int device_open(void)
{
	int fd = open(KARENA_DEVICE, O_RDWR | O_CLOEXEC);

	CHECK(fd >= 0);
	return fd;
}

uint64_t device_get_features(void)
{
	struct karena_version version;
	int fd = device_open();

	CHECK(!ioctl(fd, KARENA_IOC_VERSION, &version));
	close(fd);
	return version.features;
}

static void close_keeping_errno(int fd)
{
	int error = errno;

	close(fd);
	errno = error;
}

char *map_arena(long bytes)
{
	char *room = mmap(NULL, bytes + HUGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long slack = (long)(-(uintptr_t)room % HUGE_BYTES);
	int flags = device_get_features() & KARENA_FEATURE_ARENA ? 0 : MAP_ANONYMOUS;
	int fd = device_open();
	char *start;

	CHECK(room != MAP_FAILED);
	start = mmap(room + slack, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | flags,
		     fd, KARENA_OFFSET_ARENA);
	CHECK(start != MAP_FAILED);
	close(fd);
	return start;
}

char *map_resident(long bytes)
{
	int fd = device_open();
	char *start =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, KARENA_OFFSET_RESIDENT);

	close_keeping_errno(fd);
	return start;
}

void *map_doorbell(const struct karena_root *root)
{
	struct karena_attach attach = { (uintptr_t)root, KARENA_ABI_VERSION, 0 };
	int fd = device_open();
	void *doorbell;

	CHECK(!ioctl(fd, KARENA_IOC_ATTACH, &attach));
	doorbell = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, KARENA_OFFSET_ANCHOR);
	close_keeping_errno(fd);
	return doorbell;
}

static void *map_untouched(long bytes)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED);
	return start;
}

static long chunks_of(long pages)
{
	return (pages + KARENA_CHUNK_PAGES - 1) / KARENA_CHUNK_PAGES;
}

struct fake_client client_prepare(long bytes, uint32_t delay_ms)
{
	struct fake_client client = { .start = map_arena(bytes),
				      .bytes = bytes,
				      .pages = bytes / PAGE_BYTES };
	struct client_state *state = map_untouched(sizeof(*state));

	CHECK(!madvise(client.start, bytes, MADV_NOHUGEPAGE));
	client.states = map_untouched(client.pages);
	client.hints = map_untouched(chunks_of(client.pages));
	client.state = state;
	client.root = &state->root;
	state->table[0] = (struct karena_arena){
		.start = (uintptr_t)client.start,
		.pages = client.pages,
		.states = (uintptr_t)client.states,
		.hints = (uintptr_t)client.hints,
	};
	state->class_bytes[0] = CLIENT_SMALL_CLASS_BYTES;
	state->root = (struct karena_root){
		.delay_ms = delay_ms,
		.arena_count = 1,
		.arenas = (uintptr_t)state->table,
		.class_count = CLIENT_CLASSES,
		.ledger_count = 2,
		.class_bytes = (uintptr_t)state->class_bytes,
		.ledgers = { (uintptr_t)state->ledgers[0], (uintptr_t)state->ledgers[1] },
	};
	return client;
}

void client_attach(struct fake_client *client)
{
	client->doorbell = map_doorbell(client->root);
	CHECK(client->doorbell != MAP_FAILED);
}

struct fake_client client_create(long bytes, uint32_t delay_ms)
{
	struct fake_client client = client_prepare(bytes, delay_ms);

	client_attach(&client);
	client_fill(&client, 0, client.pages);
	return client;
}

void client_destroy(struct fake_client *client)
{
	CHECK(!munmap((void *)client->doorbell, PAGE_BYTES));
	CHECK(!munmap(client->start, client->bytes) &&
	      !munmap(client->state, sizeof(*client->state)));
	CHECK(!munmap(client->states, client->pages) &&
	      !munmap(client->hints, chunks_of(client->pages)));
}

char *client_get_page(const struct fake_client *client, long page)
{
	return client->start + page * PAGE_BYTES;
}

static bool is_claimed(const struct fake_client *client, long first, long pages)
{
	uint64_t claim = __atomic_load_n(&client->root->claim, __ATOMIC_ACQUIRE);
	long claimed = (long)(claim >> KARENA_CLAIM_SHIFT) - (long)client->start / PAGE_BYTES;

	return claimed < first + pages &&
	       first < claimed + (long)(claim % (1 << KARENA_CLAIM_SHIFT));
}

void client_mark_used(const struct fake_client *client, long first, long pages)
{
	memset(client->states + first, KARENA_PAGE_USED, pages);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	while (is_claimed(client, first, pages))
		;
}

void client_fill(const struct fake_client *client, long first, long pages)
{
	client_mark_used(client, first, pages);
	memset(client_get_page(client, first), FILL_BYTE, pages * PAGE_BYTES);
}

void client_notify(const struct fake_client *client)
{
	(void)__atomic_load_n(client->doorbell, __ATOMIC_SEQ_CST);
}

static void publish_states(const struct fake_client *client, long first, long pages, uint8_t state)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memset(client->states + first, state, pages);
	for (long chunk = first / KARENA_CHUNK_PAGES; chunk < chunks_of(first + pages); chunk++)
		__atomic_store_n(&client->hints[chunk], 1, __ATOMIC_RELEASE);
	client_notify(client);
}

void client_mark_idle(const struct fake_client *client, long first, long pages)
{
	publish_states(client, first, pages, KARENA_PAGE_IDLE);
}

void client_mark_lazy(const struct fake_client *client, long first, long pages)
{
	CHECK(!madvise(client_get_page(client, first), pages * PAGE_BYTES, MADV_FREE));
	publish_states(client, first, pages, KARENA_PAGE_IDLE | KARENA_PAGE_LAZY);
}

long client_count_pages(const struct fake_client *client, uint8_t state)
{
	long count = 0;

	for (long page = 0; page < client->pages; page++)
		count += (__atomic_load_n(&client->states[page], __ATOMIC_ACQUIRE) &
			  ~KARENA_PAGE_AGE_MASK) == state;
	return count;
}

bool client_is_filled(const struct fake_client *client, long first, long pages, int byte)
{
	return is_filled(client_get_page(client, first), byte, pages * PAGE_BYTES);
}

long trim_process(int pid)
{
	struct karena_trim request = { .pid = pid };
	int fd = device_open(), failed = ioctl(fd, KARENA_IOC_TRIM, &request);

	close_keeping_errno(fd);
	return failed ? -1 : (long)request.released_bytes;
}
