/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_MALLOC_PLUGINS_FAILING_NEW_H
#define SELFTESTS_MALLOC_PLUGINS_FAILING_NEW_H

#include <stddef.h>

/* On this call the new-handler removes itself, or throws std::bad_alloc. */
#define HANDLER_CALL_LIMIT 3

enum new_form {
	FORM_PLAIN,
	FORM_ARRAY,
	FORM_NOTHROW,
	FORM_ALIGNED,
	FORM_ALIGNED_NOTHROW,
	FORM_COUNT
};

struct new_result {
	void *block;
	int handler_call_count;
	bool threw_bad_alloc;
};

#ifdef __cplusplus
extern "C"
#endif
	struct new_result try_new(enum new_form form, size_t bytes, bool throw_from_handler);

#endif /* SELFTESTS_MALLOC_PLUGINS_FAILING_NEW_H */
