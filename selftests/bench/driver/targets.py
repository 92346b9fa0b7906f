# SPDX-License-Identifier: MIT
"""karena's targets, in the order of their table. Each is an upper limit."""

import dataclasses
import enum

from .tables import Table, figure


@enum.unique
class Target(enum.Enum):
    LOADS_TIME = "allocation-bound workloads: geometric mean time", 0.5
    LOADS_COST = "allocation-bound workloads: time x peak memory", 0.4
    LOADS_WORST = "any one workload: time against the fastest peer on it", 1.05
    LOADS_REGRESSION = "allocation-bound workloads: time against an earlier karena", 1
    HELD_OUT_TIME = "held-out workloads: geometric mean time", 0.5
    HELD_OUT_COST = "held-out workloads: time x peak memory", 0.4
    HELD_OUT_WORST = "any one held-out workload: time against the fastest peer on it", 1.05
    SWEEP_TIME = "any point of the sweep: time against the fastest peer on it", 1.5
    PROGRAMS_TIME = "real programs: geometric mean time", 0.95
    LATENCY_P9999 = "one call: 99.99th percentile", 0.7
    LATENCY_WORST = "one call: worst time", 1
    PAUSE = "the longest `malloc` or `free`, in ms of CPU time", 2
    STARTUP = "start-up, against an empty preloaded library", 1.1
    SCRATCH = "scratch space, against `alloca`", 1.5
    HEAP_RESET = "a heap with reset, one block in 8 freed early, against `mi_heap`", 0.7
    SCALING_LOCKS = "lock acquisitions, against 2 threads", 1
    SCALING_ATOMICS = "atomics on shared cache lines, against 2 threads", 1
    SCALING_MMAP = "mmap write locks, against 2 threads", 1
    FOOTPRINT_IDLE = "footprint: idle memory", 0.33
    FOOTPRINT_MEAN = "footprint: mean memory", 0.5
    FOOTPRINT_PEAK = "footprint: peak memory", 0.9
    FOOTPRINT_WORST_IDLE = "any one program: idle memory less 4 MiB, against glibc", 1.1
    FOOTPRINT_WORST_PEAK = "any one program: peak memory less 4 MiB, against glibc", 1.1
    FOOTPRINT_REGRESSION = "footprint: CPU time against an earlier karena", 1.02
    DRIFT_PEAK = "drifting sizes: peak memory against glibc", 1.25
    PHASES_PEAK = "`phases-*`: peak memory against glibc", 1.25
    SWEEP_PEAK = "any point of the sweep: peak against 1.25 x max(glibc, jemalloc) + 4 MiB", 1

    def __init__(self, measure: str, limit: float) -> None:
        self.measure = measure
        self.limit = limit


@dataclasses.dataclass
class Result:
    """The measured value of `target`. `detail` names the best peer or the worst case."""

    target: Target
    value: float
    detail: str = ""


def get_worst_result(target: Target, values: dict[str, float]) -> Result:
    """For a target that each case in `values` must meet."""
    case = max(values, key=values.__getitem__)
    over_count = sum(value > target.limit for value in values.values())
    return Result(target, values[case], f"{case}; {over_count} of {len(values)} over")


def make_targets_table(results: list[Result], targets: list[Target]) -> Table:
    rows = []
    for target in targets:
        cells = [
            [figure(result.value), "no" if result.value > target.limit else "yes", result.detail]
            for result in results
            if result.target == target
        ]
        for row in cells or [["-", "-", "not measured"]]:
            rows.append([target.measure, f"{target.limit:g}", *row])
    header = ["measure", "at most", "measured", "met", "best peer or worst case"]
    return Table("Targets", header, rows, ends_with_text=True)
