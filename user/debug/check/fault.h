/* SPDX-License-Identifier: MIT */
/*
 * Diagnoses faults on guard pages and on pointers read from fill patterns. A handler that the
 * program installs replaces this one.
 */
#ifndef KARENA_DEBUG_CHECK_FAULT_H
#define KARENA_DEBUG_CHECK_FAULT_H

void fault_install_handler(void);

#endif /* KARENA_DEBUG_CHECK_FAULT_H */
