// SPDX-License-Identifier: MIT
/* Checks <karena/karena.hpp>. It is C++11, and is built with each standard that the test names. */
#include <karena/karena.hpp>

#include <cstdint>
#include <cstdio>
#include <list>
#include <vector>

#define CHECK(condition) check(condition, #condition, __LINE__)

template <class T> using vector = std::vector<T, karena::allocator<T>>;

struct alignas(4096) page {
	char bytes[4096];
};

static_assert(!std::is_copy_constructible<karena::heap>::value, "a heap has one owner");
static_assert(std::is_nothrow_move_assignable<karena::heap>::value, "a heap can be moved");
static_assert(!std::is_constructible<karena::allocator<int>, karena::heap>::value,
	      "an allocator cannot refer to a temporary heap");

static void check(bool condition, const char *text, int line)
{
	if (condition)
		return;
	std::fprintf(stderr, "line %d: %s\n", line, text);
	std::exit(EXIT_FAILURE);
}

template <class Exception, class Function> static bool throws(Function function)
{
	try {
		function();
	} catch (const Exception &) {
		return true;
	}
	return false;
}

static bool contains(const karena::heap &heap, const void *address)
{
	return karena_heap_block_of(heap.get(), address);
}

static bool is_aligned(const void *address, std::size_t alignment)
{
	return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

static karena::heap create_heap(std::size_t limit_bytes)
{
	karena_heap_config config = {};

	config.limit_bytes = limit_bytes;
	return karena::heap(config);
}

static void test_heap()
{
	karena::heap heap = create_heap(1 << 20);
	void *block = heap.allocate(100, 256);

	CHECK(is_aligned(block, 256) && heap.allocate(0));
	CHECK(heap.get_usage().live_blocks == 2);
	heap.deallocate(block);
	heap.deallocate(nullptr);
	CHECK(heap.get_usage().live_blocks == 1);
	heap.reset();
	CHECK(heap.get_usage().live_blocks == 0);
	CHECK(throws<std::bad_alloc>([&] { heap.allocate(2 << 20); }));
	CHECK(throws<std::invalid_argument>([] { create_heap(1); }));
}

/* Run with KARENA_OPTIONS=limit=64M, which heaps that outlived their owners would exceed. */
static void test_ownership()
{
	karena::heap assigned;

	for (int i = 0; i < 20; i++) {
		karena::heap destroyed, moved;
		karena::allocator<char> allocator(moved);

		destroyed.allocate(8 << 20);
		assigned = std::move(moved);
		CHECK(contains(assigned, allocator.allocate(8 << 20)));
	}
	CHECK(throws<std::bad_alloc>([&] { assigned.allocate(64 << 20); }));
}

static void test_allocator()
{
	karena::heap first = create_heap(1 << 20), second;
	karena::allocator<int> allocator(first);

	CHECK(allocator == karena::allocator<char>(first.get()));
	CHECK(allocator != karena::allocator<int>(second));
	CHECK(throws<std::bad_array_new_length>([&] { allocator.allocate(SIZE_MAX / 2); }));
	{
		vector<int> a(100, 1, first), b(200, 2, second);
		std::list<page, karena::allocator<page>> pages(3, page(), first);
		std::shared_ptr<int> shared = std::allocate_shared<int>(allocator, 7);

		CHECK(contains(first, &pages.back()) && is_aligned(&pages.back(), alignof(page)));
		CHECK(contains(first, shared.get()) && contains(first, vector<int>(a).data()));
		CHECK(throws<std::bad_alloc>([&] { a.resize(1 << 20); }) && a.size() == 100);
		a.swap(b);
		CHECK(contains(second, a.data()) && a.get_allocator().get_heap() == second.get());
		a = std::move(b);
		CHECK(contains(second, a.data()) && a.size() == 100 && a.back() == 1);
	}
	CHECK(first.get_usage().live_blocks == 0 && second.get_usage().live_blocks == 0);
}

#if __cplusplus >= 201703L
static void test_memory_resource()
{
	karena::heap heap = create_heap(1 << 20);
	karena::memory_resource resource(heap), other(heap.get());

	CHECK(resource.is_equal(resource) && resource != other && other.get_heap() == heap.get());
	{
		std::pmr::vector<std::pmr::vector<page>> rows(2, &resource);

		rows[1].resize(3);
		CHECK(contains(heap, rows.data()) && contains(heap, rows[1].data()));
		CHECK(is_aligned(rows[1].data(), alignof(page)));
		CHECK(throws<std::bad_alloc>([&] { rows[0].resize(1000); }));
	}
	CHECK(heap.get_usage().live_blocks == 0);
}
#endif

/* NOLINTNEXTLINE(bugprone-exception-escape): an unexpected exception fails the test */
int main()
{
	test_heap();
	test_ownership();
	test_allocator();
#if __cplusplus >= 201703L
	test_memory_resource();
#endif
}
