/* SPDX-License-Identifier: MIT */
/*
 * The heaps of <karena/heap.h> for C++11 and later: an owner, an allocator and, from C++17, a
 * memory resource. karena-cxx(3) describes each class and member.
 */
#ifndef KARENA_KARENA_HPP
#define KARENA_KARENA_HPP

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <karena/heap.h>
#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>
#if __cplusplus >= 201703L
#include <memory_resource>
#endif

namespace karena
{
namespace detail
{

template <class Exception> [[noreturn]] void throw_or_abort(const Exception &exception)
{
#ifdef __cpp_exceptions
	throw exception;
#else
	(void)exception;
	std::abort();
#endif
}

inline void *allocate(karena_heap *handle, std::size_t bytes, std::size_t alignment)
{
	void *block = alignment <= 16 ? karena_heap_alloc(handle, bytes) :
					karena_heap_aligned_alloc(handle, alignment, bytes);

	if (!block)
		throw_or_abort(std::bad_alloc());
	return block;
}

struct heap_deleter {
	void operator()(karena_heap *handle) const noexcept
	{
		karena_heap_destroy(handle);
	}
};

} // namespace detail

class heap
{
      public:
	heap() : heap(karena_heap_config())
	{
	}
	explicit heap(const karena_heap_config &config) : handle_(karena_heap_create(&config))
	{
		if (!handle_ && errno == EINVAL)
			detail::throw_or_abort(std::invalid_argument("invalid karena_heap_config"));
		if (!handle_)
			detail::throw_or_abort(std::bad_alloc());
	}

	void *allocate(std::size_t bytes, std::size_t alignment = alignof(std::max_align_t))
	{
		return detail::allocate(get(), bytes, alignment);
	}

	void deallocate(void *block) noexcept
	{
		karena_heap_free(get(), block);
	}

	void reset() noexcept
	{
		karena_heap_reset(get());
	}

	karena_heap_usage get_usage() const noexcept
	{
		karena_heap_usage usage;

		karena_heap_get_usage(get(), &usage);
		return usage;
	}

	karena_heap *get() const noexcept
	{
		return handle_.get();
	}

      private:
	std::unique_ptr<karena_heap, detail::heap_deleter> handle_;
};

template <class T> class allocator
{
      public:
	using value_type = T;
	using propagate_on_container_swap = std::true_type;

	allocator(heap &owner) noexcept : handle_(owner.get())
	{
	}
	explicit allocator(karena_heap *handle) noexcept : handle_(handle)
	{
	}
	template <class U> allocator(const allocator<U> &other) noexcept : handle_(other.get_heap())
	{
	}

	T *allocate(std::size_t count)
	{
		std::size_t bytes;

		if (__builtin_mul_overflow(count, sizeof(T), &bytes))
			detail::throw_or_abort(std::bad_array_new_length());
		return static_cast<T *>(detail::allocate(handle_, bytes, alignof(T)));
	}

	void deallocate(T *block, std::size_t) noexcept
	{
		karena_heap_free(handle_, block);
	}

	karena_heap *get_heap() const noexcept
	{
		return handle_;
	}

      private:
	karena_heap *handle_;
};

template <class T, class U> bool operator==(const allocator<T> &a, const allocator<U> &b) noexcept
{
	return a.get_heap() == b.get_heap();
}
template <class T, class U> bool operator!=(const allocator<T> &a, const allocator<U> &b) noexcept
{
	return !(a == b);
}

#if __cplusplus >= 201703L
class memory_resource final : public std::pmr::memory_resource
{
      public:
	explicit memory_resource(heap &owner) noexcept : handle_(owner.get())
	{
	}
	explicit memory_resource(karena_heap *handle) noexcept : handle_(handle)
	{
	}

	karena_heap *get_heap() const noexcept
	{
		return handle_;
	}

      private:
	void *do_allocate(std::size_t bytes, std::size_t alignment) override
	{
		return detail::allocate(handle_, bytes, alignment);
	}

	void do_deallocate(void *block, std::size_t, std::size_t) override
	{
		karena_heap_free(handle_, block);
	}

	bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
	{
		return this == &other;
	}

	karena_heap *handle_;
};
#endif

} // namespace karena

#endif /* KARENA_KARENA_HPP */
