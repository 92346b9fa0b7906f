/* SPDX-License-Identifier: MIT */
/*
 * The held-out workloads. Each models the allocation pattern of one kind of program. They show
 * whether a gain carries over, so the allocator must not be tuned to their results.
 */
#ifndef BENCH_HELD_OUT_H
#define BENCH_HELD_OUT_H

#include "../model_helpers.h"

#ifdef __cplusplus
extern "C" {
#endif

uint64_t load_compiler(const struct load *load, uint64_t seed);
uint64_t load_lsm_tree(const struct load *load, uint64_t seed);
uint64_t load_reassembler(const struct load *load, uint64_t seed);
uint64_t load_regex_dfa(const struct load *load, uint64_t seed);
uint64_t load_hash_join(const struct load *load, uint64_t seed);
uint64_t load_text_editor(const struct load *load, uint64_t seed);
uint64_t load_actors(const struct load *load, uint64_t seed);
uint64_t load_game_entities(const struct load *load, uint64_t seed);
uint64_t load_build_tool(const struct load *load, uint64_t seed);
uint64_t load_big_integer(const struct load *load, uint64_t seed);

#ifdef __cplusplus
}
#endif

#endif /* BENCH_HELD_OUT_H */
