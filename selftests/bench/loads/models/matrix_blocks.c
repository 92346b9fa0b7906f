// SPDX-License-Identifier: MIT
/*
 * A Runge-Kutta solver on a block matrix, in the style of an array library: each expression
 * allocates its result, and walks all its operands, which have equal sizes, in lockstep. There are
 * load->count blocks; each has one of BLOCK_ORDERS. The arithmetic is modular, and so exact.
 */
#include "models.h"

static const size_t BLOCK_ORDERS[] = { 16, 32, 32, 48, 64, 64, 100, 128 };

constexpr size_t ORDER_COUNT = sizeof(BLOCK_ORDERS) / sizeof(*BLOCK_ORDERS);
constexpr size_t STAGE_COUNT = 6;

typedef uint64_t row_vector [[gnu::vector_size(16)]];

struct matrix {
	size_t vector_count;
	row_vector *data;
};

static struct matrix *allocate_matrix(size_t vector_count)
{
	struct matrix *matrix = xmalloc(sizeof(*matrix));

	*matrix = (struct matrix){ vector_count, xmalloc(vector_count * sizeof(row_vector)) };
	return matrix;
}

static struct matrix *create_matrix(size_t order, uint64_t value)
{
	struct matrix *matrix = allocate_matrix(order * order / 2);

	for (size_t i = 0; i < matrix->vector_count; i++)
		matrix->data[i] = (row_vector){ value + i, value ^ i };
	return matrix;
}

static void delete_matrix(struct matrix *matrix)
{
	xfree(matrix->data);
	xfree(matrix);
}

/* Returns the sum of the first @count of @terms. Reads one vector in each cache line. */
static struct matrix *add_matrices(struct matrix *const *terms, size_t count)
{
	struct matrix *sum = allocate_matrix(terms[0]->vector_count);
	const row_vector *operands[STAGE_COUNT + 1];

	for (size_t term = 0; term < count; term++)
		operands[term] = terms[term]->data;
	for (size_t i = 0; i < sum->vector_count; i += LINES / sizeof(row_vector)) {
		row_vector total = { i, 1 };

		for (size_t term = 0; term < count; term++)
			total += operands[term][i];
		sum->data[i] = total;
	}
	return sum;
}

/* Returns the next value of @state, which it frees. */
static struct matrix *advance_block(struct matrix *state, struct matrix *coefficients)
{
	struct matrix *terms[STAGE_COUNT + 1] = { state }, *next;

	for (size_t stage = 1; stage <= STAGE_COUNT; stage++) {
		struct matrix *estimate = add_matrices(terms, stage);

		terms[stage] = add_matrices((struct matrix *[]){ estimate, coefficients }, 2);
		delete_matrix(estimate);
	}
	next = add_matrices(terms, STAGE_COUNT + 1);
	for (size_t i = 0; i <= STAGE_COUNT; i++)
		delete_matrix(terms[i]);
	return next;
}

uint64_t load_matrix_blocks(const struct load *load, uint64_t seed)
{
	struct {
		struct matrix *state, *coefficients;
	} *blocks = xcalloc(load->count, sizeof(*blocks));
	uint64_t checksum = 0;

	for (size_t i = 0; i < load->count; i++) {
		size_t order = BLOCK_ORDERS[random_below(&seed, ORDER_COUNT)];

		blocks[i].state = create_matrix(order, random_next(&seed));
		blocks[i].coefficients = create_matrix(order, random_next(&seed));
	}
	for (size_t step = 0; step < load->steps; step++)
		for (size_t i = 0; i < load->count; i++) {
			blocks[i].state = advance_block(blocks[i].state, blocks[i].coefficients);
			checksum += blocks[i].state->data[0][0];
		}
	for (size_t i = 0; i < load->count; i++) {
		delete_matrix(blocks[i].state);
		delete_matrix(blocks[i].coefficients);
	}
	xfree(blocks);
	return checksum;
}
