# SPDX-License-Identifier: MIT
"""What would limit scaling on many CPUs, counted in an instrumented karena: see scaling/main.c."""

import functools

from .. import BenchError
from ..allocators import Allocator
from ..bench import Bench, Report, figures_table
from ..process import Sample, execute
from ..targets import Target, get_worst_result

PATTERNS = ["churn", "queue"]
THREAD_COUNTS = [2, 64, 512]
WARM_UP_ROUND_COUNT = 64
# Divided among the threads, so that each case has the same number of calls.
TOTAL_ROUND_COUNT = 32_768
# A lower count for 2 threads is raised to this, so that a ratio to it is defined.
MIN_BASE_PER_MILLION = 1

EVENTS = {
    "lock acquisitions": ("lock_acquisitions", Target.SCALING_LOCKS),
    "atomics": ("atomics", None),
    "on shared lines": ("shared_atomics", Target.SCALING_ATOMICS),
    "mmap write locks": ("mmap_write_locks", Target.SCALING_MMAP),
}


def count_events(bench: Bench, pattern: str, thread_count: int, karena: Allocator) -> Sample:
    variables = [f"LD_PRELOAD={bench.tools / 'libkarena-counted.so'}", *karena.environment]
    counts = map(str, [thread_count, WARM_UP_ROUND_COUNT, TOTAL_ROUND_COUNT // thread_count])
    values = execute(["env", *variables, bench.tools / "scaling", pattern, *counts]).values()
    # Any warm-up has these events, so a zero means that the hooks no longer match the library.
    for key in ("lock_acquisitions", "mmap_write_locks", "cpu_count_queries"):
        if not values[f"warm_up_{key}"]:
            raise BenchError(f"scaling: no {key} were counted: update selftests/bench/scaling/")
    rates = {key: values[key] * 1e6 / values["calls"] for key, _ in EVENTS.values()}
    return Sample(rates | {"warm_up_mmap": values["warm_up_mmap_write_locks"] / thread_count})


def report_scaling(bench: Bench) -> Report:
    if not bench.karena:
        return
    if bench.karena[0].library != (bench.build / "libkarena.so").resolve():
        raise BenchError("scaling: counts the library in BUILD, and cannot use --karena")
    cases = {f"{pattern}-{n}": (pattern, n) for pattern in PATTERNS for n in THREAD_COUNTS}
    results = {
        case: bench.compare(
            "scaling", case, functools.partial(count_events, bench, *parameters), bench.karena
        )
        for case, parameters in cases.items()
        if bench.selects(case)
    }
    if not results:
        return
    keys = {title: key for title, (key, _) in EVENTS.items()}
    keys["mmap write locks of a thread's warm-up"] = "warm_up_mmap"
    columns = {title: bench.figures(results, key) for title, key in keys.items()}
    rows = {case: {title: columns[title][case]["karena"] for title in keys} for case in results}
    yield figures_table("Events per million calls, by pattern and number of threads", rows)
    bases = {case: f"{cases[case][0]}-{THREAD_COUNTS[0]}" for case in rows}
    for title, (_, target) in EVENTS.items():
        ratios = {
            case: rows[case][title] / max(rows[base][title], MIN_BASE_PER_MILLION)
            for case, base in bases.items()
            if base in rows and case != base
        }
        if target and ratios:
            yield get_worst_result(target, ratios)
