# SPDX-License-Identifier: MIT
"""The comparisons, in the order of a run and of the results page.

A section's function measures through Bench.compare(), and yields tables, charts and results.
"""

import dataclasses
from collections.abc import Callable

from ..bench import Bench, Report
from . import calls, checking, collector, device, footprint, heaps, idle, loads, profiling
from . import programs, redis_memory, scaling, sweep


@dataclasses.dataclass(frozen=True)
class Section:
    name: str
    heading: str  # other pages link to it
    summary: str
    run: Callable[[Bench], Report]
    # The default sections with these rounds must fit in 30 minutes, and the quick cases in 3.
    round_count: int = 1
    is_default: bool = False
    quick_patterns: list[str] | None = None  # [] is every case; None omits the section
    is_in_guest: bool = False


SECTION_LIST = [
    Section(
        "loads",
        "Workloads",
        "Synthetic programs that do little but allocate, write and free.",
        loads.report_loads,
        round_count=4,
        is_default=True,
        quick_patterns=[],
    ),
    Section(
        "held-out",
        "Held-out workloads",
        "Models of ten kinds of program, to which karena has not been tuned.",
        loads.report_held_out,
        round_count=5,
        is_default=True,
    ),
    Section(
        "programs",
        "Real programs",
        "Debian's own binaries, with the allocator preloaded.",
        programs.speed,
        round_count=2,
        is_default=True,
        quick_patterns=["perl", "lua"],
    ),
    Section(
        "footprint",
        "Footprint",
        "Real programs that work in bursts and then idle.",
        footprint.report_footprint,
        is_default=True,
        quick_patterns=["python"],
    ),
    Section(
        "sweep",
        "Sweep",
        "A search for bad cases over sizes, live sets, write densities, free orders and threads.",
        sweep.report_sweep,
        is_default=True,
        quick_patterns=["live", "drift", "sleeping"],
    ),
    Section(
        "latency",
        "Latency",
        "The wall time of single calls under churn.",
        loads.report_latency,
        round_count=3,
        is_default=True,
        quick_patterns=["small-64k", "medium-64k", "queue-1k"],
    ),
    Section(
        "pause",
        "Pauses",
        "Single calls while a large heap grows or is freed.",
        sweep.report_pauses,
        is_default=True,
        quick_patterns=["shuffled-1k"],
    ),
    Section(
        "scaling",
        "Scaling",
        "Counts in an instrumented karena, which is told that there are 512 CPUs.",
        scaling.report_scaling,
        is_default=True,
        quick_patterns=["*-2", "*-64"],
    ),
    Section(
        "startup",
        "Start-up",
        "A program that allocates ten blocks.",
        calls.startup,
        round_count=3,
        is_default=True,
        quick_patterns=[],
    ),
    Section(
        "heaps",
        "Explicit heaps",
        "karena's heaps beside mimalloc's, and scratch space beside `alloca` and obstacks.",
        heaps.speed,
        round_count=5,
        is_default=True,
        quick_patterns=[],
    ),
    Section(
        "worst-call",
        "Worst call of a heap",
        "Segregated fit in fixed memory, counted by single-stepping.",
        heaps.worst_call,
    ),
    Section(
        "utilisation",
        "Heap utilisation",
        "The peak of live bytes over the peak footprint in `karena replay`; higher is better.",
        heaps.utilisation,
    ),
    Section(
        "instructions",
        "Instructions",
        "The fast path, counted by callgrind.",
        calls.instructions,
    ),
    Section(
        "redis",
        "Redis",
        "Fragmentation under eviction, and copy-on-write during `BGSAVE`.",
        redis_memory.report,
    ),
    Section(
        "collector",
        "Collector",
        "Language runtimes and a C program, on karena's collector and on libgc.",
        collector.report,
        round_count=3,
    ),
    Section(
        "profiling",
        "Profiling",
        "The cost of the default heap profile, with its standard error. It includes writing the file.",
        profiling.cost,
        round_count=10,
    ),
    Section(
        "check",
        "Checking",
        "`--check` beside a preloaded AddressSanitizer.",
        checking.against_asan,
        round_count=3,
    ),
    Section(
        "valgrind",
        "Valgrind",
        "`--check` beside memcheck.",
        checking.against_valgrind,
    ),
    Section(
        "guards",
        "Sampled guards",
        "The cost of guard pages around a sample of the blocks.",
        checking.guards,
        round_count=3,
    ),
    Section(
        "idle",
        "Idle memory",
        "A process that frees its memory, in eight threads or all but some survivors, and sleeps.",
        idle.native,
    ),
    Section(
        "idle-guest",
        "Idle memory with the module",
        "The idle cases in a guest, with karena on the device.",
        idle.in_guest,
        is_in_guest=True,
    ),
    Section(
        "device",
        "Device and mmap",
        "Page faults and system calls of the workloads on each backend, in a guest.",
        device.report,
        is_in_guest=True,
    ),
    Section(
        "plot",
        "Memory over time",
        "Three bursts and idle periods in a guest, with karena on the device.",
        idle.plot,
        is_in_guest=True,
    ),
]
SECTIONS = {section.name: section for section in SECTION_LIST}
