/* SPDX-License-Identifier: MIT */
/* Workloads that each model the allocation pattern of one kind of program. */
#ifndef BENCH_MODELS_H
#define BENCH_MODELS_H

#include "../model_helpers.h"

#ifdef __cplusplus
extern "C" {
#endif

uint64_t load_interpreter(const struct load *load, uint64_t seed);
uint64_t load_json_dom(const struct load *load, uint64_t seed);
uint64_t load_string_builder(const struct load *load, uint64_t seed);
uint64_t load_btree(const struct load *load, uint64_t seed);
uint64_t load_lru_cache(const struct load *load, uint64_t seed);
uint64_t load_image_pipeline(const struct load *load, uint64_t seed);
uint64_t load_task_pool(const struct load *load, uint64_t seed);
uint64_t load_graph(const struct load *load, uint64_t seed);
uint64_t load_matrix_blocks(const struct load *load, uint64_t seed);
uint64_t load_server(const struct load *load, uint64_t seed);

#ifdef __cplusplus
}
#endif

#endif /* BENCH_MODELS_H */
