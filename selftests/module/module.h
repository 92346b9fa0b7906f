/* SPDX-License-Identifier: MIT */
/* What a test of the module includes. */
#ifndef SELFTESTS_MODULE_MODULE_H
#define SELFTESTS_MODULE_MODULE_H

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/harness.h"
#include "module/fake_client.h"
#include "module/machine.h"
#include "module/procfs.h"

/* The debug kernel, under emulation, is very slow. Elsewhere the runner's own limit comes first. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 3000

__attribute__((constructor)) static void skip_without_module(void)
{
	if (access(KARENA_DEVICE, F_OK))
		ksft_exit_skip("karena.ko is not loaded\n");
}

#define EXPECT_ERRNO(error, call)                       \
	do {                                            \
		long result_ = (long)(call);            \
		int errno_ = result_ == -1 ? errno : 0; \
                                                        \
		EXPECT_EQ(error, errno_);               \
	} while (0)

#define WAIT_UNTIL_ABSENT(client, pages) \
	WAIT_UNTIL(client_count_pages(client, KARENA_PAGE_ABSENT) == (pages))

#define SKIP_UNLESS_GUEST()                                           \
	do {                                                          \
		if (!in_guest())                                      \
			SKIP(return, "it changes the whole machine"); \
	} while (0)

#endif /* SELFTESTS_MODULE_MODULE_H */
