// SPDX-License-Identifier: MIT
/*
 * Stack walking, and the stack cache.
 *
 * Each frame of a walk costs two dependent loads: its rule, from a direct-mapped cache in front of
 * cfi_find_rule(), and the next return address. The depot lookup, by a hash of the frames, costs
 * one more.
 *
 * To avoid that chain, a stored backtrace also has the stack offsets that its walk read. Each
 * return address determines where the next one is, so comparing the words at those offsets
 * validates the whole backtrace. Only their low 32 bits are compared, which halves the cache lines
 * of a hit: two call sites would have to be an exact multiple of 4 GiB apart to be confused.
 *
 * The stack cache holds the backtrace that last matched at each caller and stack pointer. A word
 * that differs selects the next entry to try, so deep stacks that share their innermost frames can
 * all be cached.
 */
#include "debug/backtrace/capture.h"

#include "base/system.h"
#include "debug/backtrace/modules.h"
#include "debug/backtrace/unwind.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/loader.h"
#include "debug/runtime/modes.h"

#define RULE_CACHE_ENTRIES ((size_t)1 << 14)
/* arm64 aligns instructions to this, and on x86-64 two calls are rarely closer. */
#define CALL_SPACING_BYTES 4

#define STACK_CACHE_SHIFT 14
#define STACK_CACHE_ENTRIES ((size_t)1 << STACK_CACHE_SHIFT)
#define MAX_PROBES 4

/* The maximum number of internal frames between a struct call_site and the program. */
#define MAX_INTERNAL_FRAMES 6

static struct capture_caches {
	struct rule_cache_entry rules[RULE_CACHE_ENTRIES];
	const struct backtrace *stacks[STACK_CACHE_ENTRIES];
} *caches;

/* Incremented whenever the stack cache is invalidated. */
static u32 unload_epoch = 1;

struct walk {
	struct frame frame;
	uintptr_t stack_limit;
	struct capture_caches *caches;
	/* The key of a return address in this range is the address XOR @salt. */
	uintptr_t code_start, code_bytes;
	u64 salt;
};

static COLD struct capture_caches *create_caches(void)
{
	PRESERVE_ERRNO;
	struct capture_caches *created = internal_alloc(sizeof(*created), CACHE_LINE_BYTES, true),
			      *existing = NULL;

	if (try_cmpxchg(&caches, &existing, created))
		return created;
	internal_free(created);
	return existing;
}

void stack_cache_invalidate(void)
{
	struct capture_caches *current = load_acquire(&caches);

	__atomic_add_fetch(&unload_epoch, 1, __ATOMIC_RELEASE);
	for (size_t i = 0; current && i < STACK_CACHE_ENTRIES; i++)
		store_relaxed(&current->stacks[i], NULL);
}

static u64 hash_frame(u64 hash, uintptr_t pc)
{
	return ((hash << 23 | hash >> 41) ^ pc) * HASH_MULTIPLIER;
}

/*
 * A cached rule must not outlive its module. While unloads are observed, @epoch is unload_epoch and
 * salts every key. Otherwise it is 0, and each module's own key does.
 */
FAST_PATH struct walk begin_walk(struct capture_caches *current, struct frame frame, u32 epoch)
{
	return (struct walk){ .frame = frame,
			      .stack_limit = unwind_get_stack_limit(frame.sp),
			      .caches = current,
			      .code_bytes = epoch ? UINTPTR_MAX : 0,
			      .salt = epoch * HASH_MULTIPLIER };
}

/* A call may be the last instruction of its function, so the lookups use @return_address - 1. */
static NOINLINE union cfi_rule find_rule(uintptr_t return_address)
{
	struct dl_find_object module;

	return cfi_find_rule(module_find(return_address - 1, &module) ? module.dlfo_eh_frame : NULL,
			     return_address - 1);
}

/* Returns false if no module contains the frame's code. */
FAST_PATH bool enter_module(struct walk *walk)
{
	struct dl_find_object module;

	if (!module_find(walk->frame.pc - 1, &module))
		return false;
	walk->code_start = (uintptr_t)module.dlfo_map_start;
	walk->code_bytes = (uintptr_t)module.dlfo_map_end - walk->code_start;
	walk->salt = module_get_build_key(&module);
	return true;
}

FAST_PATH union cfi_rule get_rule(struct walk *walk)
{
	uintptr_t pc = walk->frame.pc;
	struct rule_cache_entry *entry =
		&walk->caches->rules[pc / CALL_SPACING_BYTES % RULE_CACHE_ENTRIES];
	union cfi_rule rule;

	if (unlikely(pc - 1 - walk->code_start >= walk->code_bytes) && !enter_module(walk))
		return (union cfi_rule){ .bits = 0 };
	if (!rule_cache_load(entry, pc ^ walk->salt, &rule)) {
		rule = find_rule(pc);
		rule_cache_store(entry, pc ^ walk->salt, rule);
	}
	return rule;
}

/* Steps from the frame of @call to the program's. Returns false if that is not found. */
static NOINLINE bool find_program_frame(struct capture_caches *current,
					const struct call_site *call, u32 epoch,
					struct frame *frame)
{
	struct walk walk = begin_walk(current, call->frame, epoch);

	for (size_t steps = 0; walk.frame.pc != call->caller; steps++)
		if (steps == MAX_INTERNAL_FRAMES ||
		    !unwind_step(&walk.frame, &walk.stack_limit, get_rule(&walk)))
			return false;
	*frame = walk.frame;
	return true;
}

/* Equal addresses in different modules are different backtraces, and get different hashes. */
FAST_PATH const struct backtrace *intern_backtrace(const struct backtrace_buffer *buffer, u64 hash,
						   u32 epoch)
{
	for (;; hash = hash_frame(hash, 1)) {
		const struct backtrace *backtrace = depot_intern(buffer, hash);

		if (unlikely(!backtrace) || likely(modules_bind(backtrace, epoch)))
			return backtrace;
	}
}

/* Whether @rule finds the saved registers at constant offsets from sp or from fp. */
FAST_PATH bool is_replayable(union cfi_rule rule)
{
	return rule.return_base == CFI_CFA && !rule.is_cfa_indirect && !rule.is_signal_frame &&
	       (rule.fp_base == CFI_CFA || rule.fp_base == CFI_NONE);
}

/* The offset of @address for a struct backtrace, which is not cacheable if that does not fit. */
FAST_PATH u16 get_offset(struct backtrace_buffer *buffer, uintptr_t base, uintptr_t address)
{
	if (unlikely(address - base >= FP_IN_REGISTER * sizeof(uintptr_t)))
		buffer->cacheable_depth = 0;
	return (address - base) / sizeof(uintptr_t);
}

/* @frame is the program's innermost frame. Returns NULL if depot_intern() fails. */
static NOINLINE const struct backtrace *
walk_stack(struct capture_caches *current, const struct frame *frame, size_t depth, u32 epoch)
{
	PRESERVE_ERRNO;
	struct walk walk = begin_walk(current, *frame, epoch);
	uintptr_t base = frame->sp, saved_fp_address = 0;
	u64 hash = hash_frame(0, frame->pc);
	struct backtrace_buffer buffer;
	size_t count = 1;

	buffer.cacheable_depth = depth;
	buffer.uses_fp = false;
	buffer.frames[0] = frame->pc;
	buffer.offsets[0] = buffer.fp_offsets[0] = 0;
	for (; count < depth; count++) {
		union cfi_rule rule = get_rule(&walk);

		if (!rule.bits)
			break;
		buffer.fp_offsets[count] = FP_UNUSED;
		if (rule.cfa_base == CFI_FP) {
			buffer.fp_offsets[count] =
				saved_fp_address ? get_offset(&buffer, base, saved_fp_address) :
						   FP_IN_REGISTER;
			buffer.uses_fp = true;
			base = walk.frame.fp;
		}
		if (unlikely(!is_replayable(rule)))
			buffer.cacheable_depth = 0;
		if (unlikely(!unwind_step(&walk.frame, &walk.stack_limit, rule))) {
			buffer.cacheable_depth = 0;
			break;
		}
		saved_fp_address = rule.fp_base ? walk.frame.sp + rule.fp_offset : saved_fp_address;
		buffer.offsets[count] =
			get_offset(&buffer, base, walk.frame.sp + rule.return_offset);
		buffer.frames[count] = walk.frame.pc;
		hash = hash_frame(hash, walk.frame.pc);
	}
	buffer.depth = count;
	return intern_backtrace(&buffer, hash, epoch);
}

/*
 * Returns 0 if @stack has the frames of @backtrace, or else the first differing word and its group.
 * A word is read only after the previous frames have matched, so it is within the stack.
 */
FAST_PATH u64 compare_fixed_frames(const struct backtrace *backtrace, const uintptr_t *stack)
{
	const struct stored_frame *end = backtrace->frames + backtrace->depth;

	for (const struct stored_frame *group = backtrace->frames + 1; group < end;
	     group += FRAME_GROUP_COUNT)
#pragma GCC unroll 10
		for (size_t i = 0; i < FRAME_GROUP_COUNT; i++) {
			u32 word = stack[group[i].offset];

			if (unlikely(word != group[i].pc_low))
				return (u64)word << 32 | ((uintptr_t)end - (uintptr_t)group);
		}
	return 0;
}

/* compare_fixed_frames() if @backtrace->uses_fp. A saved fp may be corrupt, so reads are bounded.
 */
static NOINLINE u64 compare_fp_frames(const struct backtrace *backtrace, const struct frame *frame)
{
	const u16 *fp_offsets = backtrace_get_fp_offsets(backtrace);
	uintptr_t limit = unwind_get_stack_limit(frame->sp);
	const uintptr_t *base = (const uintptr_t *)frame->sp;

	for (size_t i = 1; i < backtrace->depth; i++) {
		const struct stored_frame *stored = &backtrace->frames[i];

		if (fp_offsets[i] != FP_UNUSED) {
			uintptr_t fp =
				fp_offsets[i] == FP_IN_REGISTER ? frame->fp : base[fp_offsets[i]];

			if (unlikely(fp - (uintptr_t)base > MAX_FRAME_BYTES))
				return i;
			base = (const uintptr_t *)fp;
		}
		if (unlikely((uintptr_t)(base + stored->offset) >= limit))
			return i;
		if (unlikely((u32)base[stored->offset] != stored->pc_low))
			return base[stored->offset] << 32 | i;
	}
	return 0;
}

static backtrace_id get_id(const struct backtrace *backtrace)
{
	return backtrace ? backtrace->id : NO_BACKTRACE;
}

static NOINLINE backtrace_id walk_and_cache(const struct frame *frame, size_t depth,
					    const struct backtrace **entry)
{
	const struct backtrace *backtrace =
		walk_stack(caches, frame, depth, load_acquire(&unload_epoch));

	store_release(entry, backtrace);
	return get_id(backtrace);
}

/* @frame is the program's innermost frame. */
FAST_PATH backtrace_id capture_cached(struct capture_caches *current, const struct frame *frame,
				      size_t depth)
{
	const struct backtrace **entry, **first_entry = NULL;
	u64 key = frame->sp, word = frame->pc;

	for (size_t probe = 0; probe < MAX_PROBES; probe++) {
		const struct backtrace *backtrace;

		key = hash_frame(key, word);
		entry = &current->stacks[key >> (64 - STACK_CACHE_SHIFT)];
		first_entry = probe ? first_entry : entry;
		backtrace = load_acquire(entry);
		if (unlikely(!backtrace || backtrace->cacheable_depth != depth ||
			     backtrace->frames[0].pc_low != (u32)frame->pc))
			break;
		word = backtrace->uses_fp ?
			       compare_fp_frames(backtrace, frame) :
			       compare_fixed_frames(backtrace, (const uintptr_t *)frame->sp);
		if (unlikely(word))
			continue;
		if (probe)
			store_release(first_entry, backtrace);
		return backtrace->id;
	}
	return walk_and_cache(frame, depth, entry);
}

static NOINLINE backtrace_id capture_slow(const struct call_site *call, size_t depth)
{
	struct capture_caches *current = load_acquire(&caches) ?: create_caches();
	u32 epoch = modes_intercept_all() ? load_acquire(&unload_epoch) : 0;
	struct frame frame = { .pc = call->caller };

	if (!current || depth == 1 || !find_program_frame(current, call, epoch, &frame))
		depth = 1;
	if (current && epoch)
		return capture_cached(current, &frame, depth);
	return get_id(walk_stack(current, &frame, depth, epoch));
}

backtrace_id capture_backtrace(const struct call_site *call, size_t depth)
{
	struct capture_caches *current = load_acquire(&caches);

	if (unlikely(!current) || unlikely(!modes_intercept_all()) ||
	    unlikely(call->frame.pc != call->caller))
		return capture_slow(call, depth);
	return capture_cached(current, &call->frame, depth);
}
