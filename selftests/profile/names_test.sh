#!/bin/bash
# SPDX-License-Identifier: MIT
# How `karena report` demangles and shortens names, and which frames it skips.
# shellcheck disable=SC2016 # Rust's symbols contain '$'

# shellcheck source=selftests/profile/generated.sh
. "$(dirname "$0")/generated.sh"

STRING='std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >'

# expect_innermost OPTION...: reads lines of "FRAMES => NAME", where NAME is the site's first frame.
expect_innermost() {
	local line samples=() bytes=1000
	while read -r line; do
		samples+=("sample;0;1 $((bytes--));${line% => *};caller_$bytes")
		echo "${line##* => }"
	done >expected
	make_live_profile "${samples[@]}" >heap
	"$KARENA" report --json --top 1000 --depth 100 "$@" heap |
		jq -r '.rankings.live[].stack[0].function' | diff expected -
}

test_cxx_names_are_shortened() {
	expect_innermost --all-frames <<-END
		_ZN4shop5splitIiEEPSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS7_EET_ => shop::split<int>(int)
		_ZN12_GLOBAL__N_14hashEi.constprop.0 => (anonymous namespace)::hash(int)
		void std::vector<$STRING, std::allocator<$STRING > >::push<$STRING >($STRING&&) => std::vector<...>::push<std::string >(std::string&&)
		shop::Index<long long, long long>::operator<<(int) => shop::Index<...>::operator<<(int)
		bool operator< <shop::Order, shop::Customer>(A const&) => operator< <...>(A const&)
		shop::Cart<long long, long long>::operator->() const => shop::Cart<...>::operator->() const
		shop::Cart::operator bool<int>() => shop::Cart::operator bool<int>()
		void* operator new<int>(unsigned long) => operator new<int>(unsigned long)
		Matrix<((1)>(2)), unsigned long>::fill() => Matrix<...>::fill()
		auto A::run() const::{lambda(auto)#1}::operator()<int>(int) const => A::run() const::{lambda(auto)#1}::operator()<int>(int) const
		shop::name[abi:cxx11](unsigned long, unsigned long, unsigned long, char const*) => shop::name(...)
		Truncated<unsigned long, unsigned => Truncated<...>
		compress.part.0 => compress
		main.(*Cache[go.shape.struct { a int }]).Put => main.(*Cache[go.shape.struct { a int }]).Put
	END
	expect_innermost --all-frames --full-names <<<"int f<$STRING >(int) => int f<$STRING >(int)"
}

test_rust_names_are_demangled() {
	expect_innermost <<-'END'
		_ZN4shop13Cart$LT$T$GT$3add17ha8aeeabe7a569c26E => shop::Cart<T>::add
		_ZN4shop4main28_$u7b$$u7b$closure$u7d$$u7d$17ha86af84d9cc65291E.llvm.139337 => shop::main::{{closure}}
		shop::Cart$LT$T$GT$::add::ha8aeeabe7a569c26 => shop::Cart<T>::add
		_$LT$shop..Cart$u20$as$u20$core..clone..Clone$GT$::clone::h3874f1c2e09b5d6a => <shop::Cart as core::clone::Clone>::clone
		_RNvCs6GmmlP4bgsG_4shop4main => shop::main
		_RNvCs6GmmlP4bgsG_4shop4load.llvm.352865 => shop::load
		_RNvMCs6GmmlP4bgsG_1rINtB2_4ShopNtNtCslNYArtu3iFV_5alloc6string6StringE7restockB2_ => <r::Shop<...>>::restock
		shop::run::<fn(u32, u32) -> shop::Order> => shop::run::<...>
		_Reader => _Reader
	END
}

test_allocator_frames_are_skipped() {
	expect_innermost <<-'END'
		malloc;xmalloc;xstrdup;parse => parse
		ztrymalloc_usable_internal^;zmalloc;createObject => createObject
		_Znwm;std::allocator<int>::allocate(unsigned long)^;std::vector<int>::resize(int)^;load() => load()
		void std::vector<unsigned long, A>::grow<int>(int);Pool::operator new(unsigned long);f() => f()
		allocate@/usr/include/c++/16/bits/allocator.h:9^;g@g.cc:1 => g
		xmalloc;Order::Order();std::make_shared<Order>();main => Order::Order()
		alloc@library/alloc/src/alloc.rs:95^;grow@/rustc/1f/library/alloc/src/vec.rs:1;shop::a => shop::a
		_RNvMs4_NtCslNYArtu3iFV_5alloc7raw_vecNtB5_11RawVecInner11finish_growB7_;shop::b => shop::b
		<alloc::string::String as core::clone::Clone>::clone;<T as alloc::string::ToString>::to_string;<str>::repeat;shop::c => shop::c
		<alloc::vec::Vec<T> as shop::Fill>::fill => <alloc::vec::Vec<T> as shop::Fill>::fill
		runtime.mallocgc;runtime.growslice;strings.(*Builder).Grow;main.label => main.label
		main._Cfunc_CString;main.open => main.open
		operator new(unsigned long);std::thread::_State_impl<F>::_M_run() => std::thread::_State_impl<F>::_M_run()
		core::Engine::start() => core::Engine::start()
		malloc_many => malloc_many
		consume(std::vector<int>&) => consume(std::vector<int>&)
	END
	expect_innermost --all-frames <<<'xmalloc;parse => xmalloc'
}

test_site_omits_allocators_among_its_callers() {
	local filter='.rankings.live[].stack | map(.function) | join("<")'
	make_live_profile 'sample;0;1 2;xmalloc;Order;std::_Construct;std::make_shared;buy' \
		'sample;0;1 1;xmalloc;Order;std::_Construct;std::make_shared;sell' >heap
	expect_equal 'Order<buy Order<sell' "$(query_report "$filter" --depth 2 heap)"
	expect_equal 'xmalloc<Order' "$(query_report "$filter" --depth 2 --all-frames heap)"
}

test_stack_of_only_allocators_is_kept() {
	make_live_profile 'sample;0;1 1;malloc;xmalloc' >heap
	expect_equal 'malloc xmalloc' "$(query_report '.rankings.live[0].stack[].function' heap)"
}

test_user_patterns_are_skipped() {
	expect_innermost --skip fill --skip 'pool_*' --skip 'Arena::take' <<-'END'
		fill;new_session => new_session
		xmalloc;pool_grow;strdup;Arena::take(unsigned long);handle => handle
		refill;main => refill
	END
}

tap_main "$@"
