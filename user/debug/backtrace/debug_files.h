/* SPDX-License-Identifier: MIT */
/* Opens a module's ELF file and its separate debug file for libdw. It never uses the network. */
#ifndef KARENA_DEBUG_BACKTRACE_DEBUG_FILES_H
#define KARENA_DEBUG_BACKTRACE_DEBUG_FILES_H

#include "debug/backtrace/libdw.h"
#include "debug/backtrace/modules.h"

/* Release the result with dwfl_end(). Returns NULL if out of memory. */
Dwfl *debug_files_begin(void);

/* Returns NULL if the file of @record cannot be read, or is no longer the one that was loaded. */
Dwfl_Module *debug_files_open(Dwfl *dwfl, const struct module_record *record);

#endif /* KARENA_DEBUG_BACKTRACE_DEBUG_FILES_H */
