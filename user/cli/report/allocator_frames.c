// SPDX-License-Identifier: MIT
/*
 * The lists hold patterns, separated by '|'. "NAME" matches that function, with any parameters
 * or compiler suffix; "TEXT*" matches a prefix, and "*TEXT" a substring.
 */
#include "cli/report/allocator_frames.h"

#include <string.h>

#include "base/util.h"

static const char invokers[] =
	"std::thread::_State_impl*|*::_M_invoke(|*::_M_do_invoke(|*::__thread_proxy|"
	"std::rt::*|std::sys::backtrace::*|std::sys_common::backtrace::*|std::panicking::*";

static const char allocators[] =
	/* libc */
	"malloc|calloc|realloc|reallocarray|memalign|posix_memalign|aligned_alloc|valloc|pvalloc|"
	"__libc_malloc|__libc_calloc|__libc_realloc|__libc_reallocarray|__libc_memalign|"
	"strdup|strndup|wcsdup|__strdup|__strndup|__GI___strdup|__GI___strndup|"
	"asprintf|vasprintf|__asprintf*|___asprintf*|__vasprintf*|"
	"getline|getdelim|__getdelim|_IO_getdelim|_obstack_*|"
	/* Other mallocs, whose profiles include their own frames */
	"mallocx|rallocx|je_*|_rjem_*|imalloc*|prof_backtrace*|prof_tctx_create|prof_alloc_prep|"
	"libjemalloc.so*|tc_malloc*|tc_calloc|tc_realloc|tc_new*|tc_memalign|tcmalloc::*|"
	"libtcmalloc*|mi_malloc*|mi_calloc|mi_realloc|mi_zalloc|mi_new*|libkarena.so*|"
	/* Common wrappers */
	"xmalloc*|xcalloc|xrealloc*|xzalloc|xnmalloc|xnrealloc|x2realloc|x2nrealloc|xpalloc|"
	"xstrdup|xstrndup|xmemdup*|xasprintf|xvasprintf|do_xmalloc|moz_xmalloc|moz_xrealloc|"
	"emalloc|ecalloc|erealloc|estrdup|safe_malloc|safe_calloc|safe_realloc|"
	"zmalloc*|zcalloc*|zrealloc*|ztrymalloc*|ztrycalloc*|ztryrealloc*|zstrdup|"
	"sdsnew*|_sdsnewlen|sdsdup|sdsMakeRoomFor*|_sdsMakeRoomFor|"
	"g_malloc*|g_realloc*|g_try_malloc*|g_try_realloc*|g_slice_alloc*|g_strdup*|g_strndup|"
	"g_memdup*|CRYPTO_malloc|CRYPTO_zalloc|CRYPTO_realloc|CRYPTO_strdup|"
	"av_malloc*|av_calloc|av_realloc*|ngx_alloc|ngx_calloc|ngx_memalign|"
	"sqlite3MemMalloc|sqlite3MemRealloc|sqlite3Malloc*|sqlite3Realloc|sqlite3_malloc*|"
	"sqlite3_realloc*|sqlite3DbMalloc*|sqlite3DbRealloc*|"
	"PyMem_*|_PyMem_*|PyObject_Malloc|PyObject_Calloc|PyObject_Realloc|_PyObject_Malloc|"
	"_PyObject_Calloc|_PyObject_Realloc|Perl_safesys*|ruby_xmalloc*|ruby_xcalloc*|"
	"ruby_xrealloc*|objspace_xmalloc*|objspace_xrealloc*|l_alloc|luaM_*|"
	/* C++, and what is left of its library without symbols or without a demangler */
	"operator new*|*::operator new|std::*|__gnu_cxx::*|__cxa_allocate_exception|absl::*|"
	"boost::container::*|boost::unordered::*|QArrayData::*|libstdc++.so*|libc++.so*|"
	"_Znw*|_Zna*|_ZSt*|_ZNSt*|_ZNKSt*|"
	/* Rust. Not all of "core", which is a common namespace in C++ programs. */
	"alloc::*|hashbrown::*|__rustc::*|__rust_alloc*|__rust_realloc|__rdl_*|__rg_*|"
	"core::iter::*|core::fmt::*|core::clone::*|core::slice::*|core::str::*|core::option::*|"
	"core::result::*|core::array::*|core::convert::*|"
	/* Go */
	"runtime.mallocgc*|runtime.newobject|runtime.newarray|runtime.make*|runtime.growslice|"
	"runtime.mapassign*|runtime.hashGrow|runtime.growWork*|runtime.evacuate*|"
	"runtime.(*hmap)*|internal/runtime/maps.*|runtime.raw*|runtime.concat*|"
	"runtime.slicebytetostring|runtime.stringtoslice*|runtime.convT*|reflect.unsafe_New*|"
	"internal/bytealg.MakeNoZero|strings.(*Builder)*|strings.Clone|strings.Repeat|"
	"strings.Join|bytes.(*Buffer)*|bytes.growSlice|bytes.makeSlice|bytes.Clone|slices.*|"
	"maps.*|fmt.Sprint*|fmt.(*pp)*|fmt.(*fmt)*|fmt.(*buffer)*|"
	"*_Cfunc__Cmalloc|*._cgo_cmalloc|*._Cfunc_CString|*._Cfunc_CBytes";

/* In Rust's "<Type as Trait>::f", where the language is known. */
static const char rust_crates[] = "core::*|alloc::*|std::*|hashbrown::*|<*";

static bool match_pattern(const char *pattern, size_t bytes, const char *name)
{
	if (*pattern == '*')
		return memmem(name, strlen(name), pattern + 1, bytes - 1);
	if (*pattern != *name)
		return false;
	if (pattern[bytes - 1] == '*')
		return !strncmp(name, pattern, bytes - 1);
	/* strchr() also finds the terminator. */
	return !strncmp(name, pattern, bytes) && strchr("(.@", name[bytes]);
}

static bool match_any(const char *patterns, const char *name)
{
	for (const char *end;; patterns = end + 1) {
		end = strchrnul(patterns, '|');
		if (match_pattern(patterns, end - patterns, name))
			return true;
		if (!*end)
			return false;
	}
}

/* A method is the program's if its type or its trait is. Primitive and generic types have no path.
 */
static bool is_rust_library_method(const char *name)
{
	const char *type = name + strspn(name, "<&[*"), *trait = strstr(name, " as ");

	if (!strncmp(type, "mut ", strlen("mut ")))
		type += strlen("mut ");
	if (type[strcspn(type, ":<> ")] == ':' && !match_any(rust_crates, type))
		return false;
	return !trait || match_any(rust_crates, trait + strlen(" as "));
}

enum function_role classify_function(const char *name)
{
	if (match_any(invokers, name))
		return ROLE_INVOKER;
	if (*name == '<' && strstr(name, ">::"))
		return is_rust_library_method(name) ? ROLE_ALLOCATOR : ROLE_PROGRAM;
	return match_any(allocators, name) ? ROLE_ALLOCATOR : ROLE_PROGRAM;
}

bool is_standard_library_source(const char *path)
{
	return match_any("*/include/c++/|*/libstdc++-v3/|/rustc/*|*/rustlib/src/|*/hashbrown-|"
			 "library/alloc/src/*|library/core/src/*|library/std/src/*",
			 path);
}
