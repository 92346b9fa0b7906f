// SPDX-License-Identifier: MIT
/*
 * One event loop of an HTTP server with load->count connections, without the sockets. A connection
 * has a session and a read buffer, which grows for an upload. A request allocates its headers, and
 * queues a response of load->sizes in chunks, which later events send and free.
 */
#include <sys/param.h>
#include <sys/queue.h>

#include "models.h"

constexpr size_t SESSION_BYTES = 1400;
constexpr size_t READ_BUFFER_BYTES = 16 * KIB;
constexpr size_t CHUNK_BYTES = 16 * KIB;
constexpr size_t SEND_WINDOW_BYTES = 48 * KIB;
constexpr size_t MAX_HEADER_COUNT = 24;
constexpr size_t UPLOAD_PERIOD = 50;
constexpr size_t CLOSE_PERIOD = 12;

struct chunk {
	STAILQ_ENTRY(chunk) link;
	char data[];
};

struct connection {
	STAILQ_HEAD(, chunk) output;
	void *session, *input;
	void *headers[MAX_HEADER_COUNT]; /* of the request whose response is in output */
	size_t header_count;
};

static struct connection *accept_connection(uint64_t value)
{
	struct connection *connection = xcalloc(1, sizeof(*connection));

	STAILQ_INIT(&connection->output);
	connection->session = create_filled_block(SESSION_BYTES, value);
	connection->input = xmalloc(READ_BUFFER_BYTES);
	return connection;
}

static uint64_t read_request(struct connection *connection, uint64_t *seed)
{
	bool is_upload = !random_below(seed, UPLOAD_PERIOD);
	size_t bytes = random_size(seed, is_upload ? (struct sizes){ 16 * KIB, 512 * KIB } :
						     (struct sizes){ 256, 2 * KIB });
	size_t capacity = READ_BUFFER_BYTES;
	uint64_t checksum;

	block_write(connection->input, MIN(bytes, capacity), LINES, *seed);
	for (; capacity < bytes; capacity *= 2) {
		connection->input = xrealloc(connection->input, 2 * capacity);
		memset((char *)connection->input + capacity, 0, MIN(bytes - capacity, capacity));
	}
	connection->header_count = random_size(seed, (struct sizes){ 6, MAX_HEADER_COUNT });
	for (size_t i = 0; i < connection->header_count; i++)
		connection->headers[i] =
			create_filled_block(random_size(seed, (struct sizes){ 16, 256 }), i);
	checksum = block_read(connection->input);
	if (capacity > READ_BUFFER_BYTES)
		connection->input = xrealloc(connection->input, READ_BUFFER_BYTES);
	return checksum;
}

static void queue_chunk(struct connection *connection, size_t bytes, uint64_t value)
{
	struct chunk *chunk = xmalloc(sizeof(*chunk) + bytes);

	block_write(chunk->data, bytes, LINES, value);
	STAILQ_INSERT_TAIL(&connection->output, chunk, link);
}

static void queue_response(struct connection *connection, size_t body_bytes, uint64_t *seed)
{
	queue_chunk(connection, random_size(seed, (struct sizes){ 128, 512 }), *seed);
	for (; body_bytes >= 2 * CHUNK_BYTES; body_bytes -= CHUNK_BYTES)
		queue_chunk(connection, CHUNK_BYTES, *seed);
	queue_chunk(connection, body_bytes, *seed);
}

/* Frees chunks until @window_bytes are sent, and the request's headers after the last chunk. */
static uint64_t send_output(struct connection *connection, size_t window_bytes)
{
	uint64_t checksum = 0;

	for (size_t sent_bytes = 0; sent_bytes < window_bytes;) {
		struct chunk *chunk = STAILQ_FIRST(&connection->output);

		if (!chunk)
			break;
		STAILQ_REMOVE_HEAD(&connection->output, link);
		sent_bytes += word_read(chunk->data, 0);
		checksum += block_read(chunk->data);
		xfree(chunk);
	}
	while (STAILQ_EMPTY(&connection->output) && connection->header_count)
		checksum += block_delete(connection->headers[--connection->header_count]);
	return checksum;
}

static uint64_t close_connection(struct connection *connection)
{
	uint64_t checksum = send_output(connection, SIZE_MAX);

	checksum += block_delete(connection->session);
	xfree(connection->input);
	xfree(connection);
	return checksum;
}

uint64_t load_server(const struct load *load, uint64_t seed)
{
	struct connection **connections = xcalloc(load->count, sizeof(void *));
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct connection **slot = &connections[random_skewed_index(&seed, load->count)];

		if (!*slot) {
			*slot = accept_connection(step);
		} else if (!STAILQ_EMPTY(&(*slot)->output)) {
			checksum += send_output(*slot, SEND_WINDOW_BYTES);
		} else if (random_below(&seed, CLOSE_PERIOD)) {
			checksum += read_request(*slot, &seed);
			queue_response(*slot, random_size(&seed, load->sizes), &seed);
		} else {
			checksum += close_connection(*slot);
			*slot = nullptr;
		}
	}
	for (size_t i = 0; i < load->count; i++)
		checksum += connections[i] ? close_connection(connections[i]) : 0;
	xfree(connections);
	return checksum;
}
