// SPDX-License-Identifier: MIT
/*
 * A thumbnail service. Each stage allocates its output image and frees its input: decode, convert
 * to RGBA, crop, and halve repeatedly. Each size is encoded into a buffer of the worst-case length,
 * which is then trimmed. The last load->count thumbnails stay alive. Widths have load->sizes.
 * Stages write one word in each cache line, as a vectorized filter would be bound by memory.
 */
#include "models.h"

constexpr size_t RGB_BYTES = 3;
constexpr size_t RGBA_BYTES = 4;
constexpr size_t THUMBNAIL_WIDTH = 160;
constexpr size_t COMPRESSION_RATIO = 10;

struct image {
	size_t width, height, row_bytes;
	char *pixels;
};

static struct image allocate_image(size_t width, size_t height, size_t pixel_bytes)
{
	size_t row_bytes = (width * pixel_bytes + LINES - 1) / LINES * LINES;

	return (struct image){ width, height, row_bytes, xmemalign(LINES, height * row_bytes) };
}

static struct image decode_image(size_t width, size_t height, uint64_t value)
{
	size_t file_bytes = width * height * RGB_BYTES / COMPRESSION_RATIO;
	void *file = memset(xmalloc(file_bytes), (uint8_t)value, file_bytes);
	struct image image = allocate_image(width, height, RGB_BYTES);

	for (size_t offset = 0; offset < height * image.row_bytes; offset += LINES)
		word_write(image.pixels, offset, word_read(file, offset / LINES) + offset);
	xfree(file);
	return image;
}

/* Returns an RGBA image that is sampled from @source, which it frees. */
static struct image resample_image(struct image source, size_t width, size_t height)
{
	struct image target = allocate_image(width, height, RGBA_BYTES);
	size_t line_count = target.row_bytes / LINES;
	size_t *source_offsets = xmalloc(line_count * sizeof(*source_offsets));

	for (size_t i = 0; i < line_count; i++)
		source_offsets[i] = i * (source.row_bytes / LINES) / line_count * LINES;
	for (size_t y = 0; y < height; y++) {
		const char *row = source.pixels + y * source.height / height * source.row_bytes;

		for (size_t i = 0; i < line_count; i++)
			word_write(target.pixels, y * target.row_bytes + i * LINES,
				   word_read(row, source_offsets[i]) + y);
	}
	xfree(source_offsets);
	xfree(source.pixels);
	return target;
}

static void *encode_image(struct image image)
{
	size_t raw_bytes = image.height * image.row_bytes, bytes = raw_bytes / COMPRESSION_RATIO;
	void *file = xmalloc(raw_bytes);

	block_write(file, bytes, LINES, word_read(image.pixels, raw_bytes - LINES));
	return xrealloc(file, bytes);
}

uint64_t load_image_pipeline(const struct load *load, uint64_t seed)
{
	void **thumbnails = xcalloc(load->count, sizeof(*thumbnails));
	uint64_t checksum = 0;
	size_t thumbnail_count = 0;

	for (size_t step = 0; step < load->steps; step++) {
		size_t width = random_size(&seed, load->sizes);
		size_t height = width * (9 + random_below(&seed, 8)) / 16;
		struct image image = decode_image(width, height, seed);

		image = resample_image(image, width, height);
		image = resample_image(image, height, height);
		while (image.width > THUMBNAIL_WIDTH) {
			void **slot = &thumbnails[thumbnail_count++ % load->count];

			image = resample_image(image, image.width / 2, image.height / 2);
			checksum += *slot ? block_delete(*slot) : 0;
			*slot = encode_image(image);
		}
		xfree(image.pixels);
	}
	return checksum + blocks_delete(thumbnails, load->count);
}
