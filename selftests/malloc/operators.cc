// SPDX-License-Identifier: MIT
/* Calls every form of operator new and delete. */
#include "malloc/operators.h"

#include <cstdlib>
#include <iterator>
#include <map>
#include <new>
#include <string>

static constexpr std::align_val_t align{ OPERATOR_ALIGNMENT };

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments complete the name of an operator
#define PAIR(aligned, nothrow, allocation, release)         \
	{ #allocation ", " #release, aligned, nothrow,      \
	  [](size_t bytes) { return operator allocation; }, \
	  [](void *block, [[maybe_unused]] size_t bytes) { operator release; } }
// NOLINTEND(bugprone-macro-parentheses)

constexpr operators operator_pairs[] = {
	PAIR(false, false, new (bytes), delete (block)),
	PAIR(false, false, new (bytes), delete (block, bytes)),
	PAIR(false, false, new[](bytes), delete[] (block)),
	PAIR(false, false, new[](bytes), delete[] (block, bytes)),
	PAIR(false, true, new (bytes, std::nothrow), delete (block, std::nothrow)),
	PAIR(false, true, new[](bytes, std::nothrow), delete[] (block, std::nothrow)),
	PAIR(true, false, new (bytes, align), delete (block, align)),
	PAIR(true, false, new (bytes, align), delete (block, bytes, align)),
	PAIR(true, false, new[](bytes, align), delete[] (block, align)),
	PAIR(true, false, new[](bytes, align), delete[] (block, bytes, align)),
	PAIR(true, true, new (bytes, align, std::nothrow), delete (block, align, std::nothrow)),
	PAIR(true, true, new[](bytes, align, std::nothrow), delete[] (block, align, std::nothrow)),
};
const size_t operator_pair_count = std::size(operator_pairs);

static int handler_calls;

static attempt new_with(const operators *pair, size_t bytes, std::new_handler handler)
{
	attempt result = {};

	handler_calls = 0;
	std::set_new_handler(handler);
	try {
		result.block = pair->allocate(bytes);
	} catch (const std::bad_alloc &) {
		result.threw_bad_alloc = true;
	}
	std::set_new_handler(nullptr);
	result.handler_calls = handler_calls;
	return result;
}

attempt new_with_resigning_handler(const operators *pair, size_t bytes)
{
	return new_with(pair, bytes, [] {
		if (++handler_calls == 3)
			std::set_new_handler(nullptr);
	});
}

attempt new_with_throwing_handler(const operators *pair, size_t bytes)
{
	return new_with(pair, bytes, [] {
		if (++handler_calls == 3)
			throw std::bad_alloc();
	});
}

attempt new_with_reserve(const operators *pair, size_t bytes, void *reserve)
{
	static void *held;

	held = reserve;
	return new_with(pair, bytes, [] {
		handler_calls++;
		free(held);
		std::set_new_handler(nullptr);
	});
}

size_t use_containers(size_t count)
{
	std::map<size_t, std::string> strings;
	size_t sum = 0;

	for (size_t i = 0; i < count; i++)
		strings[i].assign(i, 'x');
	for (const auto &entry : strings)
		sum += entry.second.size();
	return sum;
}
