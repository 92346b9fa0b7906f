/* SPDX-License-Identifier: MIT */
/* A heap of one arena that implements only the module's protocol, and that tests may corrupt. */
#ifndef SELFTESTS_MODULE_FAKE_CLIENT_H
#define SELFTESTS_MODULE_FAKE_CLIENT_H

#include <linux/karena.h>
#include <stdbool.h>
#include <stdint.h>

#define CLIENT_CLASSES 2
#define CLIENT_SMALL_CLASS_BYTES 64
#define FILL_BYTE 0x5a

/* Delays: one that no test outlasts, and one that no test minds waiting for. */
#define NEVER_MS UINT32_MAX
#define SOON_MS 40

/* The part of a client that the module reads. It has pages of its own. */
struct client_state {
	struct karena_root root;
	struct karena_arena table[2];
	__u64 class_bytes[CLIENT_CLASSES];
	struct karena_usage ledgers[2][CLIENT_CLASSES];
};

struct fake_client {
	struct karena_root *root;
	struct client_state *state;
	char *start; /* aligned to a huge page, though it has none */
	long bytes;
	long pages;
	uint8_t *states;
	uint8_t *hints;
	const char *doorbell;
};

int device_open(void);

/* KARENA_FEATURE_* */
uint64_t device_get_features(void);

/* An arena that is aligned to a huge page: from the device, if that has KARENA_FEATURE_ARENA. */
char *map_arena(long bytes);

/* Returns MAP_FAILED, with errno set, if the mapping is refused. */
char *map_resident(long bytes);

/* Maps a doorbell for @root. Returns MAP_FAILED, with errno set, if the mapping is refused. */
void *map_doorbell(const struct karena_root *root);

/* Returns an attached client whose arena of @bytes is in use and filled with FILL_BYTE. */
struct fake_client client_create(long bytes, uint32_t delay_ms);

/* Returns a client with no doorbell, whose arena of @bytes has only absent pages. */
struct fake_client client_prepare(long bytes, uint32_t delay_ms);

/* Maps the doorbell of a @client from client_prepare(). */
void client_attach(struct fake_client *client);

void client_destroy(struct fake_client *client);
void client_mark_used(const struct fake_client *client, long first, long pages);
void client_fill(const struct fake_client *client, long first, long pages);
void client_mark_idle(const struct fake_client *client, long first, long pages);
void client_mark_lazy(const struct fake_client *client, long first, long pages);
void client_notify(const struct fake_client *client);
char *client_get_page(const struct fake_client *client, long page);
long client_count_pages(const struct fake_client *client, uint8_t state);
bool client_is_filled(const struct fake_client *client, long first, long pages, int byte);

/* KARENA_IOC_TRIM: the bytes released, or -1 with errno set. */
long trim_process(int pid);

#endif /* SELFTESTS_MODULE_FAKE_CLIENT_H */
