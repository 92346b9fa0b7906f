# SPDX-License-Identifier: MIT
"""Chooses how many rounds a point of the sweep runs, from its CPU time on glibc and jemalloc.

The counts are saved, so that a point keeps its command line from one run to the next.
"""

import resource
from pathlib import Path

from . import MissingSamplesError
from .allocators import GLIBC, JEMALLOC, Allocator
from .points import Point
from .process import Tools
from .store import read_json, update_json

# A point gets as many rounds as keep both within their targets. jemalloc's matters where it is
# hundreds of times slower than glibc, as when it copies a large untouched block in realloc.
TARGET_SECONDS = {GLIBC: 0.06, JEMALLOC: 0.2}
# A shorter run than this fraction of the target is mostly start-up, and is not extrapolated.
MAX_FACTOR = 6


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Calibration:
    def __init__(self, tools: Tools, path: Path, is_read_only: bool) -> None:
        self.tools = tools
        self.path = path
        self.is_read_only = is_read_only
        with read_json(path) as saved:
            self.round_counts = {str(key): int(count) for key, count in saved.items()}

    def get_round_count(self, point: Point) -> int:
        key = " ".join(point.get_arguments())
        if key not in self.round_counts:
            if self.is_read_only:
                raise MissingSamplesError(f"the point {key} has never run")
            round_count = self._calibrate_point(point)
            with update_json(self.path) as saved:
                self.round_counts[key] = int(saved.setdefault(key, round_count))
        return self.round_counts[key]

    def _measure_cpu_seconds(self, allocator: Allocator, point: Point, round_count: int) -> float:
        before = get_children_cpu_seconds()
        command = [str(self.tools / "sweep"), *point.get_arguments(), f"rounds={round_count}"]
        self.tools.measure(allocator, command)
        return get_children_cpu_seconds() - before

    def _calibrate_point(self, point: Point) -> int:
        round_count = point.get_minimum_round_count()
        while True:
            factor = min(
                target / self._measure_cpu_seconds(allocator, point, round_count)
                for allocator, target in TARGET_SECONDS.items()
            )
            if factor <= MAX_FACTOR:
                return max(round_count, int(float(f"{round_count * factor:.1g}")))
            round_count *= round(factor / 2)
