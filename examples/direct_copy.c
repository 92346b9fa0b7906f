// SPDX-License-Identifier: MIT
/*
 * direct_copy FROM TO
 *
 * Copies a file to a new one with O_DIRECT, through a heap that is registered with an
 * io_uring. Several pieces are in flight, each read and then written in its own block.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <fcntl.h>
#include <karena/io.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECTOR_BYTES 4096L
#define PIECE_BYTES (256L << 10)
#define DEPTH 8

struct copy {
	struct io_uring ring;
	struct karena_heap *heap;
	int from, to;
	off_t size, next;
};

struct piece {
	char *data;
	off_t offset;
	bool is_read;
};

static long bytes_of(const struct copy *copy, const struct piece *piece)
{
	return copy->size - piece->offset < PIECE_BYTES ? copy->size - piece->offset : PIECE_BYTES;
}

/* O_DIRECT moves whole sectors, so the last piece is padded and the file cut afterwards. */
static long padded(long bytes)
{
	return (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
}

static void queue(struct copy *copy, struct piece *piece)
{
	struct io_uring_sqe *request = io_uring_get_sqe(&copy->ring);
	int index = karena_heap_buffer_index(copy->heap, piece->data);
	long bytes = padded(bytes_of(copy, piece));

	if (piece->is_read)
		io_uring_prep_write_fixed(request, copy->to, piece->data, bytes, piece->offset,
					  index);
	else
		io_uring_prep_read_fixed(request, copy->from, piece->data, bytes, piece->offset,
					 index);
	io_uring_sqe_set_data(request, piece);
}

static void start_piece(struct copy *copy)
{
	struct piece *piece = karena_heap_alloc(copy->heap, sizeof(*piece));
	char *data = karena_heap_aligned_alloc(copy->heap, SECTOR_BYTES, PIECE_BYTES);

	if (!piece || !data)
		err(1, "cannot allocate");
	*piece = (struct piece){ .data = data, .offset = copy->next };
	copy->next += PIECE_BYTES;
	queue(copy, piece);
}

/* Waits for one request. Gives whether that finished its piece. */
static bool advance(struct copy *copy)
{
	struct io_uring_cqe *completion;
	struct piece *piece;
	int result = io_uring_submit(&copy->ring);

	if (result >= 0)
		result = io_uring_wait_cqe(&copy->ring, &completion);
	if (result < 0)
		errx(1, "io_uring: %s", strerror(-result));
	piece = io_uring_cqe_get_data(completion);
	result = completion->res;
	io_uring_cqe_seen(&copy->ring, completion);
	if (result < bytes_of(copy, piece))
		errx(1, "cannot %s: %s", piece->is_read ? "write" : "read",
		     result < 0 ? strerror(-result) : "the transfer was cut short");
	if (!piece->is_read) {
		piece->is_read = true;
		queue(copy, piece);
		return false;
	}
	karena_heap_free(copy->heap, piece->data);
	karena_heap_free(copy->heap, piece);
	return true;
}

static void open_files(struct copy *copy, const char *from, const char *to)
{
	struct stat status;

	copy->from = open(from, O_RDONLY | O_DIRECT);
	if (copy->from < 0 || fstat(copy->from, &status))
		err(1, "%s", from);
	if (!S_ISREG(status.st_mode))
		errx(1, "%s: not a regular file", from);
	copy->size = status.st_size;
	copy->to = open(to, O_WRONLY | O_CREAT | O_EXCL | O_DIRECT, status.st_mode & 0777);
	if (copy->to < 0)
		err(1, "%s", to);
}

int main(int argc, char **argv)
{
	struct karena_heap_config config = { .limit_bytes = (DEPTH + 2) * PIECE_BYTES };
	struct copy copy = { .heap = karena_heap_create(&config) };
	int in_flight = 0, result;

	if (argc != 3)
		errx(2, "usage: direct_copy FROM TO");
	result = io_uring_queue_init(DEPTH, &copy.ring, 0);
	if (result)
		errx(1, "io_uring: %s", strerror(-result));
	if (!copy.heap || karena_io_register(&copy.ring, copy.heap))
		err(1, "cannot set up the buffers");
	open_files(&copy, argv[1], argv[2]);
	while (in_flight || copy.next < copy.size) {
		for (; in_flight < DEPTH && copy.next < copy.size; in_flight++)
			start_piece(&copy);
		in_flight -= advance(&copy);
	}
	if (ftruncate(copy.to, copy.size) || close(copy.to))
		err(1, "%s", argv[2]);
	io_uring_queue_exit(&copy.ring);
	karena_heap_destroy(copy.heap);
	return 0;
}
