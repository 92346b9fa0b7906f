// SPDX-License-Identifier: MIT
// A plugin whose operator new fails. It uses nothing else of its C++ runtime, so a static
// runtime has few archive members. With ALIGNED_ONLY it lacks even the plain operator new.
#include <new>

#include "malloc/plugins/failing_new.h"

namespace
{
int handler_call_count;
bool handler_throws;

void handle_failure()
{
	if (++handler_call_count < HANDLER_CALL_LIMIT)
		return;
	if (handler_throws)
		throw std::bad_alloc();
	std::set_new_handler(nullptr);
}

void *allocate(new_form form, size_t bytes)
{
	constexpr std::align_val_t alignment{ 256 };

	switch (form) {
#ifndef ALIGNED_ONLY
	case FORM_PLAIN:
		return operator new(bytes);
	case FORM_ARRAY:
		return operator new[](bytes);
	case FORM_NOTHROW:
		return operator new(bytes, std::nothrow);
#endif
	case FORM_ALIGNED_NOTHROW:
		return operator new[](bytes, alignment, std::nothrow);
	default:
		return operator new(bytes, alignment);
	}
}
} // namespace

new_result try_new(new_form form, size_t bytes, bool throw_from_handler)
{
	new_result result{};

	handler_call_count = 0;
	handler_throws = throw_from_handler;
	std::set_new_handler(handle_failure);
	try {
		result.block = allocate(form, bytes);
	} catch (const std::bad_alloc &) {
		result.threw_bad_alloc = true;
	}
	std::set_new_handler(nullptr);
	result.handler_call_count = handler_call_count;
	return result;
}
