// SPDX-License-Identifier: MIT
/*
 * TCP reassembly of load->count flows, whose messages have load->sizes. The capture thread passes
 * bursts of packets through a ring, and delays some packets. The reassembly thread queues those
 * that arrive out of order, appends the rest to their flow's message, and returns complete messages
 * in the burst's slot. Each thread therefore frees what the other allocated.
 */
#include <sys/param.h>

#include "../wait.h"
#include "held_out.h"

constexpr size_t BURST_PACKET_COUNT = 32;
constexpr size_t RING_BURST_COUNT = 64;
constexpr size_t MSS_BYTES = 1448;
constexpr size_t ACK_PERIOD = 3;
constexpr size_t DELAY_PERIOD = 40;
constexpr size_t RETRANSMIT_PERIOD = 8;

/* A packet, or a message that is being assembled. */
struct buffer {
	struct buffer *next;
	size_t flow_index, sequence, bytes;
	bool ends_message;
	char data[];
};

struct sender {
	size_t sequence, remaining_bytes;
	struct buffer *delayed;
};

struct receiver {
	size_t sequence, capacity_bytes;
	struct buffer *pending, *message; /* pending is sorted by sequence */
};

/* The capture thread owns burst n until captured_count > n, and again when processed_count > n. */
struct pipeline {
	alignas(2 * LINES) atomic_size_t captured_count;
	alignas(2 * LINES) atomic_size_t processed_count;
	alignas(2 * LINES) struct burst {
		struct buffer *packets[BURST_PACKET_COUNT], *messages;
	} ring[RING_BURST_COUNT];
	const struct load *load;
	uint64_t seed;
};

static uint64_t delete_buffers(struct buffer *buffer)
{
	uint64_t checksum = 0;

	for (struct buffer *next; buffer; buffer = next) {
		next = buffer->next;
		if (buffer->bytes)
			checksum += buffer->bytes * (uint8_t)buffer->data[buffer->bytes / 2];
		xfree(buffer);
	}
	return checksum;
}

static struct buffer *capture_packet(const struct load *load, struct sender *senders,
				     uint64_t *seed)
{
	size_t flow_index = random_skewed_index(seed, load->count), bytes;
	struct sender *sender = &senders[flow_index];
	struct buffer *packet = sender->delayed;

	if (packet && !random_below(seed, RETRANSMIT_PERIOD)) {
		sender->delayed = nullptr;
		return packet;
	}
	if (!sender->remaining_bytes)
		sender->remaining_bytes = random_size(seed, load->sizes);
	bytes = random_below(seed, ACK_PERIOD) ? MIN(sender->remaining_bytes, MSS_BYTES) : 0;
	sender->remaining_bytes -= bytes;
	packet = xmalloc(sizeof(*packet) + bytes);
	*packet = (struct buffer){ nullptr, flow_index, sender->sequence++, bytes,
				   !sender->remaining_bytes };
	memset(packet->data, (uint8_t)*seed, bytes);
	if (sender->delayed || random_below(seed, DELAY_PERIOD))
		return packet;
	sender->delayed = packet;
	return capture_packet(load, senders, seed);
}

static void append_payload(struct receiver *receiver, const struct buffer *packet)
{
	size_t offset = receiver->message ? receiver->message->bytes : 0;
	size_t required_bytes = sizeof(*packet) + offset + packet->bytes;

	if (required_bytes > receiver->capacity_bytes) {
		receiver->capacity_bytes = MAX(required_bytes, 2 * receiver->capacity_bytes);
		receiver->message = xrealloc(receiver->message, receiver->capacity_bytes);
	}
	*receiver->message = (struct buffer){ .bytes = offset + packet->bytes };
	memcpy(receiver->message->data + offset, packet->data, packet->bytes);
}

/* Takes ownership of @packet, and prepends each message that it completes to *@messages. */
static void receive_packet(struct receiver *receivers, struct buffer *packet,
			   struct buffer **messages)
{
	struct receiver *receiver = &receivers[packet->flow_index];
	struct buffer **link = &receiver->pending;

	while (*link && (*link)->sequence < packet->sequence)
		link = &(*link)->next;
	packet->next = *link;
	*link = packet;
	while ((packet = receiver->pending) && packet->sequence == receiver->sequence) {
		receiver->pending = packet->next;
		receiver->sequence++;
		if (packet->bytes)
			append_payload(receiver, packet);
		if (packet->ends_message) {
			receiver->message->next = *messages;
			*messages = receiver->message;
			receiver->message = nullptr;
			receiver->capacity_bytes = 0;
		}
		xfree(packet);
	}
}

static uint64_t run_capture(struct pipeline *pipeline)
{
	const struct load *load = pipeline->load;
	struct sender *senders = xcalloc(load->count, sizeof(*senders));
	uint64_t seed = pipeline->seed, checksum = 0;

	/* The last RING_BURST_COUNT iterations only collect messages. */
	for (size_t step = 0; step < load->steps + RING_BURST_COUNT; step++) {
		struct burst *burst = &pipeline->ring[step % RING_BURST_COUNT];

		if (step >= RING_BURST_COUNT)
			wait_for_counter(&pipeline->processed_count, step - RING_BURST_COUNT + 1);
		checksum += delete_buffers(burst->messages);
		burst->messages = nullptr;
		for (size_t i = 0; i < BURST_PACKET_COUNT && step < load->steps; i++)
			burst->packets[i] = capture_packet(load, senders, &seed);
		pipeline->captured_count++;
	}
	for (size_t i = 0; i < load->count; i++)
		checksum += delete_buffers(senders[i].delayed);
	xfree(senders);
	return checksum;
}

static uint64_t run_reassembly(struct pipeline *pipeline)
{
	const struct load *load = pipeline->load;
	struct receiver *receivers = xcalloc(load->count, sizeof(*receivers));
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct burst *burst = &pipeline->ring[step % RING_BURST_COUNT];

		wait_for_counter(&pipeline->captured_count, step + 1);
		for (size_t i = 0; i < BURST_PACKET_COUNT; i++)
			receive_packet(receivers, burst->packets[i], &burst->messages);
		pipeline->processed_count++;
	}
	for (size_t i = 0; i < load->count; i++)
		checksum +=
			delete_buffers(receivers[i].pending) + delete_buffers(receivers[i].message);
	xfree(receivers);
	return checksum;
}

static uint64_t run_stage(void *pipeline, size_t index)
{
	return index ? run_reassembly(pipeline) : run_capture(pipeline);
}

uint64_t load_reassembler(const struct load *load, uint64_t seed)
{
	return threads_run(2, run_stage, &(struct pipeline){ .load = load, .seed = seed });
}
