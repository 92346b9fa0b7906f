/* SPDX-License-Identifier: MIT */
/*
 * Calls into the C++ runtime of the code at @caller, a return address. A process can have
 * several runtimes, or gain its first with dlopen: each plugin that is linked with
 * -static-libstdc++ has its own, with its own new-handler.
 */
#ifndef KARENA_LIBC_CXX_RUNTIME_H
#define KARENA_LIBC_CXX_RUNTIME_H

#include "base/util.h"

typedef void (*new_handler)(void);

/* The runtime's own definition of @symbol, whatever has replaced it; or NULL. */
void *cxx_find_function(const char *symbol, uintptr_t caller);

/* Keeps dlclose from unloading @function, which may be NULL. Returns it, or NULL on failure. */
void *cxx_pin_function(void *function);

new_handler cxx_get_new_handler(uintptr_t caller);

/* Aborts, with a message that names @bytes, if the process has no C++ runtime. */
[[noreturn]] COLD void cxx_throw_bad_alloc(size_t bytes, uintptr_t caller);

#endif /* KARENA_LIBC_CXX_RUNTIME_H */
