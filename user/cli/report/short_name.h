/* SPDX-License-Identifier: MIT */
/* Shortens the demangled name of a C++ or Rust function. */
#ifndef KARENA_CLI_REPORT_SHORT_NAME_H
#define KARENA_CLI_REPORT_SHORT_NAME_H

/*
 * Replaces long template arguments by "<...>" and long parameter lists by "(...)", and removes
 * the return type and suffixes such as ".isra.0". Works in place and in linear time, on any text.
 */
void shorten_name(char *name);

#endif /* KARENA_CLI_REPORT_SHORT_NAME_H */
