// SPDX-License-Identifier: MIT
/*
 * An actor system with lock-free mailboxes, on SCHEDULER_COUNT threads. Each of load->count
 * conversations is a chain of load->steps messages with payloads of load->sizes. An actor keeps
 * some payloads as state, and some messages are also published, by reference count, to subscribers.
 * A message's seed decides all that follows from it, and each payload is summed once, when it is
 * freed, so the checksum does not depend on the schedule.
 */
#include <sched.h>
#include <stdatomic.h>

#include "held_out.h"

constexpr size_t SCHEDULER_COUNT = 4;
constexpr size_t ACTOR_COUNT = 2048;
constexpr size_t STATE_SLOT_COUNT = 15;
constexpr size_t RETAIN_PERIOD = 10;
constexpr size_t PUBLISH_PERIOD = 32;
constexpr size_t SUBSCRIBER_COUNT = 6;
constexpr struct sizes PUBLISHED_SIZES = { 256, 16 * KIB };

struct payload {
	atomic_size_t reference_count;
	char data[];
};

struct message {
	struct message *next;
	struct payload *payload;
	size_t remaining_count; /* of the conversation's messages, this included; 0 if published */
	uint64_t seed;
};

struct actor {
	alignas(LINES) struct message *_Atomic mailbox; /* newest first */
	struct payload *state[STATE_SLOT_COUNT]; /* only the actor's scheduler uses it */
};

struct system {
	const struct load *load;
	struct actor *actors;
	atomic_size_t conversation_count; /* not yet finished */
};

static struct payload *create_payload(struct sizes sizes, size_t reference_count, uint64_t *seed)
{
	size_t bytes = random_size(seed, sizes);
	struct payload *payload = xmalloc(sizeof(*payload) + bytes);

	atomic_init(&payload->reference_count, reference_count);
	block_write(payload->data, bytes, LINES, *seed);
	return payload;
}

static uint64_t release_payload(struct payload *payload)
{
	uint64_t checksum;

	if (!payload)
		return 0;
	/* A sole owner needs no atomic write. */
	if (payload->reference_count > 1 && atomic_fetch_sub(&payload->reference_count, 1) > 1)
		return 0;
	checksum = block_read(payload->data);
	xfree(payload);
	return checksum;
}

/* Passes one reference to @payload to a random actor. */
static void send_message(struct system *system, struct payload *payload, size_t remaining_count,
			 uint64_t *seed)
{
	struct actor *actor = &system->actors[random_below(seed, ACTOR_COUNT)];
	struct message *message = xmalloc(sizeof(*message));

	*message = (struct message){ actor->mailbox, payload, remaining_count, random_next(seed) };
	while (!atomic_compare_exchange_weak(&actor->mailbox, &message->next, message))
		;
}

static void continue_conversation(struct system *system, size_t remaining_count, uint64_t *seed)
{
	if (!random_below(seed, PUBLISH_PERIOD)) {
		struct payload *payload = create_payload(PUBLISHED_SIZES, SUBSCRIBER_COUNT, seed);

		for (size_t i = 0; i < SUBSCRIBER_COUNT; i++)
			send_message(system, payload, 0, seed);
	}
	if (remaining_count)
		send_message(system, create_payload(system->load->sizes, 1, seed), remaining_count,
			     seed);
	else
		system->conversation_count--;
}

static uint64_t drain_mailbox(struct system *system, struct actor *actor)
{
	struct message *message = atomic_exchange(&actor->mailbox, nullptr);
	uint64_t checksum = 0;

	for (struct message *next; message; message = next) {
		struct payload *released = message->payload;
		uint64_t seed = message->seed;

		if (message->remaining_count)
			continue_conversation(system, message->remaining_count - 1, &seed);
		if (message->remaining_count && !random_below(&seed, RETAIN_PERIOD)) {
			size_t index = random_skewed_index(&seed, STATE_SLOT_COUNT);

			released = actor->state[index];
			actor->state[index] = message->payload;
		}
		checksum += release_payload(released);
		next = message->next;
		xfree(message);
	}
	return checksum;
}

static uint64_t run_scheduler(void *context, size_t index)
{
	struct system *system = context;
	uint64_t checksum = 0;

	for (; system->conversation_count; sched_yield())
		for (size_t i = index; i < ACTOR_COUNT; i += SCHEDULER_COUNT)
			if (system->actors[i].mailbox)
				checksum += drain_mailbox(system, &system->actors[i]);
	return checksum;
}

uint64_t load_actors(const struct load *load, uint64_t seed)
{
	constexpr size_t actors_bytes = ACTOR_COUNT * sizeof(struct actor);
	struct system system = { load, memset(xmemalign(LINES, actors_bytes), 0, actors_bytes),
				 load->count };
	uint64_t checksum;

	for (size_t i = 0; i < load->count; i++)
		continue_conversation(&system, load->steps, &seed);
	checksum = threads_run(SCHEDULER_COUNT, run_scheduler, &system);
	for (struct actor *actor = system.actors; actor < system.actors + ACTOR_COUNT; actor++) {
		/* Published messages can arrive after the actor's scheduler has exited. */
		checksum += drain_mailbox(&system, actor);
		for (size_t i = 0; i < STATE_SLOT_COUNT; i++)
			checksum += release_payload(actor->state[i]);
	}
	xfree(system.actors);
	return checksum;
}
