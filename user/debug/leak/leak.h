/* SPDX-License-Identifier: MIT */
/* The leak checker: runs a scan and reports its result. All functions require in_debug_runtime. */
#ifndef KARENA_DEBUG_LEAK_LEAK_H
#define KARENA_DEBUG_LEAK_LEAK_H

#define LEAK_ERROR_BUSY "the heap is locked; retry the request"

void leak_check_at_exit(void);

/*
 * For a dump request, within symbolizer_run(). The caller must hold no lock of the heap. Returns
 * false if the scan failed.
 */
bool leak_check_on_request(int fd);

#endif /* KARENA_DEBUG_LEAK_LEAK_H */
