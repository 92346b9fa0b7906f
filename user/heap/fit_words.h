// SPDX-License-Identifier: MIT
/* Inside the list policies: how the words of a free block are stored. */
#ifndef KARENA_HEAP_FIT_WORDS_H
#define KARENA_HEAP_FIT_WORDS_H

#include "base/report.h"
#include "core/tlsf_inline.h"

/* Every region lies below this power of two. */
#define FIT_ADDRESS_BITS 48

/*
 * An encoded word is value * LINK_KEY + salt, and the salt is its address plus the size in its
 * tag. Decoding a word that was overwritten, or whose tag was, yields bits that no address has,
 * 65535 times in 65536.
 */
#define LINK_KEY 0x9e3779b97f4a7c15UL
#define LINK_KEY_INVERSE 0xf1de83e19937733dUL
#define INVALID_LINK_BITS (~0UL << FIT_ADDRESS_BITS | (TLSF_TAG_BYTES - 1))

static_assert(LINK_KEY * LINK_KEY_INVERSE == 1, "the encoding can be undone");

[[noreturn]] static COLD void die_of_corruption(const void *address)
{
	die("corrupted free list at %p", address);
}

FAST_PATH void encode_link(uintptr_t *word, size_t size, uintptr_t value)
{
	*word = value * LINK_KEY + (uintptr_t)word + size;
}

FAST_PATH uintptr_t decode_link(const uintptr_t *word, size_t size)
{
	return (*word - (uintptr_t)word - size) * LINK_KEY_INVERSE;
}

FAST_PATH uintptr_t decode_link_or_die(const uintptr_t *word, size_t size)
{
	uintptr_t value = decode_link(word, size);

	if (unlikely(value & INVALID_LINK_BITS))
		die_of_corruption(word);
	return value;
}

/* @link is next or prev. Reading either also verifies the size of the block. */
#define get_link(block, link) \
	((struct tlsf_block *)decode_link_or_die(&(block)->link, tlsf_block_bytes(block)))
#define set_link(block, link, target) \
	encode_link(&(block)->link, tlsf_block_bytes(block), (uintptr_t)(target))

#endif /* KARENA_HEAP_FIT_WORDS_H */
