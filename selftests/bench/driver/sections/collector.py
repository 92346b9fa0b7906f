# SPDX-License-Identifier: MIT
"""The collector against Debian's libgc: language runtimes and a C program, run on each."""

import functools
from pathlib import Path

from .. import MIB
from ..allocators import DEBIAN, Allocator, Role
from ..bench import Bench, Report
from ..process import Command, Sample, execute
from ..tables import Table, figure

SCRIPTS = Path(__file__).resolve().parents[2] / "programs" / "collected"
# Compiled in memory, so that no run depends on a cache.
GUILE_PROGRAM = (
    "(use-modules (system base compile))"
    "(read-and-compile (open-input-file (cadr (command-line))) #:to 'value #:env (current-module))"
)
RUNTIMES: dict[str, Command] = {
    "guile": ["guile-3.0", "--no-auto-compile", "-c", GUILE_PROGRAM, SCRIPTS / "index.scm"],
    "ecl": ["ecl", "--norc", "--shell", SCRIPTS / "index.lisp"],
    "nix": [
        "GC_INITIAL_HEAP_SIZE=16M",
        *("nix-instantiate", "--eval", "--store", "dummy://", SCRIPTS / "index.nix"),
    ],
}
WORKLOADS = ["trees", "lists", "strings", "threads"]
# The MiB that stay alive, and the MiB allocated in all.
HEAPS = {"small": (2, 200), "large": (128, 600)}

# The title of a column, and the key and unit of its values.
Measure = tuple[str, str, float]
TIME: Measure = ("time, ms", "time_ns", 1e6)
COLLECTION_TIME: Measure = ("in collection, ms", "collection_ns", 1e6)
PAUSE: Measure = ("longest pause, ms", "pause_ns", 1e6)
PEAK: Measure = ("peak, MiB", "peak_bytes", MIB)


def run_command(bench: Bench, command: Command, collector: Allocator) -> Sample:
    preload = f"LD_PRELOAD={collector.library}:{bench.tools / 'collection_timer.so'}"
    return execute([bench.tools / "measure", preload, *command]).sample(collector)


def compare_collectors(
    bench: Bench, title: str, commands: dict[str, Command], measures: list[Measure]
) -> Report:
    collectors = [
        Allocator("karena", (bench.build / "libkarena-gc.so").resolve(), Role.OURS),
        Allocator("libgc", DEBIAN / "libgc.so.1"),
    ]
    results = {
        case: bench.compare(
            "collector", case, functools.partial(run_command, bench, command), collectors
        )
        for case, command in commands.items()
        if bench.selects(case)
    }
    header, rows = [""], {case: [case] for case in results}
    for column_title, key, unit in measures:
        header += [column_title, "libgc", "ratio"]
        for case, row in bench.figures(results, key, unit).items():
            rows[case] += map(figure, [row["karena"], row["libgc"], row["karena"] / row["libgc"]])
    if rows:
        yield Table(title, header, list(rows.values()))


def report(bench: Bench) -> Report:
    workloads: dict[str, Command] = {
        f"{workload}-{heap}": [bench.tools / "collected", workload, *map(str, sizes)]
        for workload in WORKLOADS
        for heap, sizes in HEAPS.items()
    }
    yield from compare_collectors(
        bench, "Runtimes on karena's collector, and libgc", RUNTIMES, [COLLECTION_TIME, TIME, PEAK]
    )
    yield from compare_collectors(
        bench, "A C program on karena's collector, and libgc", workloads, [TIME, PAUSE, PEAK]
    )
