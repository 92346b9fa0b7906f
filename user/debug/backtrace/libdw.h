/* SPDX-License-Identifier: MIT */
/* The functions of libdw and of its dependencies libelf and zlib, bound at run time. */
#ifndef KARENA_DEBUG_BACKTRACE_LIBDW_H
#define KARENA_DEBUG_BACKTRACE_LIBDW_H

#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/util.h"

/* clang-format off */
#define DW_FUNCTIONS(_) \
	_(crc32) _(gzdopen) _(gzfwrite) _(gzclose) _(gzclose_w) \
	_(elf_errno) _(dwarf_errno) _(dwfl_errno) \
	_(dwfl_begin) _(dwfl_end) _(dwfl_build_id_find_debuginfo) \
	_(dwfl_report_elf) _(dwfl_module_build_id) \
	_(dwfl_module_getsymtab) _(dwfl_module_getsym_info) \
	_(dwfl_module_getdwarf) _(dwarf_addrdie) _(dwarf_get_units) \
	_(dwarf_haspc) _(dwarf_child) _(dwarf_siblingof) \
	_(dwarf_tag) _(dwarf_attr_integrate) _(dwarf_formstring) \
	_(dwarf_formudata) _(dwarf_getsrc_die) _(dwarf_linesrc) \
	_(dwarf_lineno) _(dwarf_getsrcfiles) _(dwarf_filesrc)
/* clang-format on */
#define DW_MEMBER(name) __typeof__(name) *(name);

struct libdw {
	DW_FUNCTIONS(DW_MEMBER)
};

extern HIDDEN struct libdw dw;

/* Fills dw. On failure it prints a warning and returns false. */
bool libdw_load(void);

#endif /* KARENA_DEBUG_BACKTRACE_LIBDW_H */
