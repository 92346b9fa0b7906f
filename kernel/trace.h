/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The tracepoints. @mm identifies a process; karena_wake fires in it or in its parent. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM karena

#if !defined(KARENA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define KARENA_TRACE_H

#include <linux/tracepoint.h>

#include "karena.h"

TRACE_DEFINE_ENUM(KARENA_SCAN_AGE);
TRACE_DEFINE_ENUM(KARENA_SCAN_DIRTY);
TRACE_DEFINE_ENUM(KARENA_SCAN_ALL);

/* clang-format off */
TRACE_EVENT(karena_wake,
	    TP_PROTO(struct mm_struct *mm, u64 cgroup),
	    TP_ARGS(mm, cgroup),
	    TP_STRUCT__entry(__field(void *, mm) __field(u64, cgroup)),
	    TP_fast_assign(__entry->mm = mm; __entry->cgroup = cgroup;),
	    TP_printk("mm=%p cgroup=%llu", __entry->mm, __entry->cgroup));

TRACE_EVENT(karena_scan,
	    TP_PROTO(struct mm_struct *mm, int goal, unsigned long pages, int err),
	    TP_ARGS(mm, goal, pages, err),
	    TP_STRUCT__entry(__field(void *, mm) __field(unsigned long, pages)
			     __field(int, goal) __field(int, err)),
	    TP_fast_assign(__entry->mm = mm; __entry->pages = pages;
			   __entry->goal = goal; __entry->err = err;),
	    TP_printk("mm=%p goal=%s released_pages=%lu result=%d", __entry->mm,
		      __print_symbolic(__entry->goal, { KARENA_SCAN_AGE, "age" },
				       { KARENA_SCAN_DIRTY, "dirty" }, { KARENA_SCAN_ALL, "all" }),
		      __entry->pages, __entry->err));

TRACE_EVENT(karena_release,
	    TP_PROTO(struct mm_struct *mm, unsigned long start, size_t bytes, unsigned long pages),
	    TP_ARGS(mm, start, bytes, pages),
	    TP_STRUCT__entry(__field(void *, mm) __field(unsigned long, start)
			     __field(size_t, bytes) __field(unsigned long, pages)),
	    TP_fast_assign(__entry->mm = mm; __entry->start = start;
			   __entry->bytes = bytes; __entry->pages = pages;),
	    TP_printk("mm=%p start=0x%lx bytes=%zu released_pages=%lu", __entry->mm,
		      __entry->start, __entry->bytes, __entry->pages));

TRACE_EVENT(karena_shrink,
	    TP_PROTO(u64 cgroup, unsigned long pages),
	    TP_ARGS(cgroup, pages),
	    TP_STRUCT__entry(__field(u64, cgroup) __field(unsigned long, pages)),
	    TP_fast_assign(__entry->cgroup = cgroup; __entry->pages = pages;),
	    TP_printk("cgroup=%llu released_pages=%lu", __entry->cgroup, __entry->pages));
/* clang-format on */

#endif /* KARENA_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
