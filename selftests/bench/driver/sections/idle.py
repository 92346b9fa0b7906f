# SPDX-License-Identifier: MIT
"""What stays resident in a process that has freed its memory and sleeps: see tools/idle.c."""

import functools
import sys

from .. import MIB, SOURCE, guest
from ..allocators import Allocator, with_eager_jemalloc
from ..bench import Bench, Report, Samples, figures_table
from ..charts import time_chart
from ..process import Command, Sample
from ..tables import Chart, figure

CASES = {
    "freed in order": ["ordered"],
    "freed shuffled": ["shuffled"],
    "freed by other threads": ["crossed"],
    "1 in 100 of 256 bytes stays": ["survivors", "256"],
    "1 in 100 of 1 KiB stays": ["survivors", "1024"],
    "1 in 100 of 16 KiB stays": ["survivors", "16384"],
}
# The host supplies a guest's memory at its first touch, which would slow the first burst.
WARM_UP = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1G", "count=1"]
TITLE = "MiB left 2 s after freeing 512 MiB"


def selected(bench: Bench) -> dict[str, Command]:
    return {
        case: [bench.tools / "idle", *arguments]
        for case, arguments in CASES.items()
        if bench.selects("-".join(arguments))
    }


def touched_mib(samples: Samples) -> float:
    return next(iter(samples.values()))[0].values.get("touched_bytes", 0) / MIB


def tabulate(bench: Bench, title: str, results: dict[str, Samples], key: str) -> Report:
    if results:
        table = figures_table(title, bench.figures(results, key, MIB))
        table.header.append("survivors' pages")
        for row, samples in zip(table.rows, results.values()):
            row.append(figure(touched_mib(samples)))
        yield table


def native(bench: Bench) -> Report:
    allocators = with_eager_jemalloc(bench.allocators)
    results = {
        case: bench.compare("idle", case, lambda a: bench.tools.measure(a, command), allocators, 1)
        for case, command in selected(bench).items()
    }
    yield from tabulate(bench, f"{TITLE}, resident, natively", results, "resident_bytes")


def in_guest(bench: Bench) -> Report:
    def in_cgroup(command: Command, allocator: Allocator) -> Command:
        return [SOURCE / "tools/in-cgroup", *bench.tools.preloaded(allocator, command)]

    allocators = guest.on_device(with_eager_jemalloc(bench.allocators))
    for kernel in bench.kernels:
        results: dict[str, Samples] = {}
        for case, command in selected(bench).items():
            job = functools.partial(in_cgroup, command)
            results |= guest.compare(bench, kernel, "idle", {case: job}, allocators)
        for what, key in [("resident", "resident_bytes"), ("in the cgroup", "cgroup_bytes")]:
            yield from tabulate(bench, f"{TITLE}, {what}, Linux {kernel} guest", results, key)


def plot(bench: Bench) -> Report:
    kernel = bench.kernels[0]

    def run(allocator: Allocator) -> Sample:
        command = bench.tools.preloaded(allocator, [bench.tools / "idle", "bursts"])
        _, output = guest.run(bench, kernel, [WARM_UP, command])
        lines = map(str.split, output.stdout.splitlines())
        series = [[int(ms) / 1000, int(size) / MIB] for ms, size in lines]
        return Sample(output.sample(allocator).values, series=series)

    allocators = guest.on_device(with_eager_jemalloc(bench.allocators))
    samples = bench.compare(f"plot-{kernel}", "bursts", run, allocators, 1)
    curves = {name: s.series for name, [s] in samples.items() if not s.values["late_fills"]}
    for name in samples.keys() - curves.keys():
        print(f"bench: {name} fell behind the plot's timetable and is left out", file=sys.stderr)
    if not curves:
        return
    title = f"Resident memory through three bursts of eight threads (Linux {kernel} in QEMU)"
    yield Chart(title, "memory-over-time.svg", time_chart(title, curves))
    rows = {
        "peak": {name: max(mib for _, mib in curve) for name, curve in curves.items()},
        "mean": {name: sum(mib for _, mib in curve) / len(curve) for name, curve in curves.items()},
        "at the end": {name: curve[-1][1] for name, curve in curves.items()},
    }
    yield figures_table(f"{title}, in MiB", rows)
