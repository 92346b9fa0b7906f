// SPDX-License-Identifier: MIT
/*
 * Computer algebra on unsigned big integers. Each step expands a product of load->sizes linear
 * factors, and evaluates it by Horner's rule. As in GMP, a product is a new number, and a sum
 * reallocates its target to the exact limb count. The last load->count polynomials stay alive.
 */
#include "held_out.h"

constexpr struct sizes FACTOR_BIT_COUNTS = { 4, 64 };

struct integer {
	size_t limb_count;
	uint64_t *limbs; /* least significant first */
};

struct polynomial {
	size_t term_count, capacity;
	struct integer *coefficients; /* highest degree first */
};

static void append_limb(struct integer *integer, uint64_t limb)
{
	integer->limbs = xrealloc(integer->limbs, (integer->limb_count + 1) * sizeof(limb));
	integer->limbs[integer->limb_count++] = limb;
}

static struct integer multiply_integer(struct integer integer, uint64_t factor)
{
	struct integer product = { integer.limb_count,
				   xmalloc((integer.limb_count + 1) * sizeof(factor)) };
	__uint128_t carry = 0;

	for (size_t i = 0; i < integer.limb_count; i++, carry >>= 64) {
		carry += (__uint128_t)integer.limbs[i] * factor;
		product.limbs[i] = carry;
	}
	if (carry)
		product.limbs[product.limb_count++] = carry;
	return product;
}

static void add_integer(struct integer *sum, struct integer term)
{
	__uint128_t carry = 0;

	if (sum->limb_count < term.limb_count) {
		sum->limbs = xrealloc(sum->limbs, term.limb_count * sizeof(uint64_t));
		while (sum->limb_count < term.limb_count)
			sum->limbs[sum->limb_count++] = 0;
	}
	for (size_t i = 0; i < sum->limb_count; i++, carry >>= 64) {
		carry += (__uint128_t)sum->limbs[i] + (i < term.limb_count ? term.limbs[i] : 0);
		sum->limbs[i] = carry;
	}
	if (carry)
		append_limb(sum, carry);
}

static struct integer *append_zero_term(struct polynomial *polynomial)
{
	polynomial->coefficients = reserve_item(polynomial->coefficients, polynomial->term_count,
						&polynomial->capacity, sizeof(struct integer));
	polynomial->coefficients[polynomial->term_count] = (struct integer){};
	return &polynomial->coefficients[polynomial->term_count++];
}

/* Multiplies @polynomial by x + @constant. */
static void multiply_polynomial(struct polynomial *polynomial, uint64_t constant)
{
	for (struct integer *term = append_zero_term(polynomial); term > polynomial->coefficients;
	     term--) {
		struct integer product = multiply_integer(term[-1], constant);

		add_integer(term, product);
		xfree(product.limbs);
	}
}

/* Frees @polynomial, and returns a hash of its value at @x. */
static uint64_t consume_polynomial(struct polynomial *polynomial, uint64_t x)
{
	struct integer value = {};
	uint64_t hash = 0;

	for (size_t i = 0; i < polynomial->term_count; i++) {
		struct integer product = multiply_integer(value, x);

		xfree(value.limbs);
		value = product;
		add_integer(&value, polynomial->coefficients[i]);
		xfree(polynomial->coefficients[i].limbs);
	}
	for (size_t i = 0; i < value.limb_count; i++)
		hash = hash * 31 + value.limbs[i];
	xfree(value.limbs);
	xfree(polynomial->coefficients);
	*polynomial = (struct polynomial){};
	return hash;
}

uint64_t load_big_integer(const struct load *load, uint64_t seed)
{
	struct polynomial *polynomials = xcalloc(load->count, sizeof(*polynomials));
	uint64_t checksum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct polynomial *polynomial = &polynomials[step % load->count];
		size_t bit_count = random_size(&seed, FACTOR_BIT_COUNTS);

		checksum += consume_polynomial(polynomial, random_next(&seed));
		append_limb(append_zero_term(polynomial), 1);
		for (size_t remaining = random_size(&seed, load->sizes); remaining; remaining--)
			multiply_polynomial(polynomial,
					    1 + (random_next(&seed) >> (64 - bit_count)));
	}
	for (size_t i = 0; i < load->count; i++)
		checksum += consume_polynomial(&polynomials[i], random_next(&seed));
	xfree(polynomials);
	return checksum;
}
