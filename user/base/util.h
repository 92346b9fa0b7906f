/* SPDX-License-Identifier: MIT */
/* Small words that every layer uses: types, alignment, atomics and compiler hints. */
#ifndef KARENA_BASE_UTIL_H
#define KARENA_BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/single_threaded.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define CACHE_LINE_BYTES 64
/* 2^64 over the golden ratio: the high bits of a product with it depend on all of the other factor.
 */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define FAST_PATH static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define EXPORT __attribute__((visibility("default")))
/* Exports another name for a function of this file, whatever a header has declared. */
#define ALIAS(name, target) __asm__(".globl " #name "\n.set " #name ", " #target)
/* On shared variables, so that other files reach them without the GOT. */
#define HIDDEN __attribute__((visibility("hidden")))
#define CACHE_ALIGNED __attribute__((aligned(CACHE_LINE_BYTES)))
/* For large, sparse tables: the small variables then share one page. */
#define SPARSE __attribute__((section(".bss.sparse")))
/* The other TLS models may call malloc. After dlopen, glibc may have only 288 bytes for these. */
#define THREAD_LOCAL thread_local __attribute__((tls_model("initial-exec")))
/* The linker packs these together, with no padding. */
#define THREAD_LOCAL_BOOL THREAD_LOCAL __attribute__((section(".tbss.bool"))) bool

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))

#define load_relaxed(ptr) __atomic_load_n(ptr, __ATOMIC_RELAXED)
#define load_acquire(ptr) __atomic_load_n(ptr, __ATOMIC_ACQUIRE)
#define store_relaxed(ptr, value) __atomic_store_n(ptr, value, __ATOMIC_RELAXED)
#define store_release(ptr, value) __atomic_store_n(ptr, value, __ATOMIC_RELEASE)
#define exchange(ptr, value) __atomic_exchange_n(ptr, value, __ATOMIC_ACQ_REL)
#define try_cmpxchg(ptr, old, value) \
	__atomic_compare_exchange_n(ptr, old, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
/* A relaxed load that GCC can fuse into the instruction that uses it. Sanitizers need the atomic.
 */
#ifdef __clang__
#define read_once(ptr) load_relaxed(ptr)
#else
#define read_once(ptr) (*(const volatile typeof(*(ptr)) *)(ptr))
#endif
#define compiler_barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define full_barrier() __atomic_thread_fence(__ATOMIC_SEQ_CST)

static inline bool single_threaded(void)
{
	return __libc_single_threaded;
}

/* Adds to a counter that threads share, and gives the sum. A lone thread needs no bus lock. */
#define counter_add(ptr, delta) \
	(single_threaded() ? (*(ptr) += (delta)) : __atomic_add_fetch(ptr, delta, __ATOMIC_RELAXED))

/* exchange(), but a lone thread skips the bus lock, which would wait for its pending stores. */
#define private_exchange(ptr, value)           \
	(single_threaded() ? ({                \
		typeof(*(ptr)) taken = *(ptr); \
		*(ptr) = (value);              \
		taken;                         \
	}) :                                   \
			     exchange(ptr, value))

/* Atomically raises *@maximum to @value, if that is larger. */
static inline void store_max(size_t *maximum, size_t value)
{
	size_t current = load_relaxed(maximum);

	while (current < value && !try_cmpxchg(maximum, &current, value))
		;
}

/* The builtin prefetches for reading on x86-64, unless the build names a processor. */
static inline void prefetch_to_write(const void *address)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* @value, hidden from the optimiser: it then keeps no result of earlier work on it. */
FAST_PATH size_t optimizer_hide_var(size_t value)
{
	__asm__("" : "+r"(value));
	return value;
}

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline size_t clamp_size(size_t value, size_t low, size_t high)
{
	return min_size(max_size(value, low), high);
}

/* a - b, or 0 if that would be negative. */
static inline size_t sub_sat(size_t a, size_t b)
{
	return a > b ? a - b : 0;
}

static inline bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

static inline size_t align_down(size_t value, size_t align)
{
	return value & ~(align - 1);
}

static inline size_t align_up(size_t value, size_t align)
{
	return align_down(value + align - 1, align);
}

static inline char *ptr_align_down(const void *ptr, size_t align)
{
	return (char *)ptr - ((uintptr_t)ptr & (align - 1));
}

static inline char *ptr_align_up(const void *ptr, size_t align)
{
	return (char *)ptr + (-(uintptr_t)ptr & (align - 1));
}

/* Whether the @count bytes at @start, at least one, are all equal. libc compares fastest. */
static inline bool bytes_are_uniform(const void *start, size_t count)
{
	return !__builtin_memcmp(start, (const char *)start + 1, count - 1);
}

/* The positions of the lowest and the highest bit of a word that is not zero. */
static inline unsigned int lowest_bit(u64 word)
{
	return __builtin_ctzll(word);
}

static inline unsigned int highest_bit(u64 word)
{
	return 63 ^ __builtin_clzll(word);
}

/* Written out, because the builtin is a library call on baseline x86-64. */
static inline size_t count_bits(u64 word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* A word with bits 0 to count - 1 set, for a count of 1 to 64. */
static inline u64 low_bits(unsigned int count)
{
	return ~0ULL >> (-count & 63);
}

#endif /* KARENA_BASE_UTIL_H */
