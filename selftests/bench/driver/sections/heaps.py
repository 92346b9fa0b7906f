# SPDX-License-Identifier: MIT
"""Explicit heaps and scratch space: speed, utilisation and the worst call."""

import re
import tempfile

from .. import BenchError
from ..allocators import Allocator, Role
from ..bench import Bench, Report, figures_table
from ..process import Command, Sample, execute
from ..targets import Result, Target
from . import programs

REQUEST_WAYS = ["reset", "destroy", "mimalloc"]
SCRATCH_WAYS = ["scratch", "alloca", "obstack"]
FREE_BLOCKS = [1_000, 1_000_000]


def ways(bench: Bench, names: list[str]) -> list[Allocator]:
    """Stand-ins for what a program chooses by an argument, with nothing preloaded."""
    return [Allocator(name, bench.build / "libkarena-heap.so", Role.OURS) for name in names]


def sample(command: Command) -> Sample:
    output = execute(command)
    return Sample(output.values(), output.stdout)


def requests(bench: Bench) -> Report:
    results = {
        case: bench.compare(
            "heaps",
            case,
            lambda way: sample([bench.tools / "requests", way.name, freed_one_in]),
            ways(bench, REQUEST_WAYS),
        )
        for case, freed_one_in in [("no block freed early", "0"), ("one in 8 freed early", "8")]
    }
    figures = bench.figures(results, "ns")
    yield figures_table("Requests, each on a heap that goes in one call: ns a block", figures)
    row = figures["one in 8 freed early"]
    yield Result(Target.HEAP_RESET, row["reset"] / row["mimalloc"])


def scratch(bench: Bench) -> Report:
    def run(way: Allocator) -> Sample:
        return sample([bench.tools / "scratch", way.name])

    results = {"nested": bench.compare("heaps", "scratch", run, ways(bench, SCRATCH_WAYS))}
    figures = bench.figures(results, "ns")
    yield figures_table("Temporary blocks: ns a block", figures)
    row = figures["nested"]
    yield Result(Target.SCRATCH, row["scratch"] / row["alloca"])


def speed(bench: Bench) -> Report:
    yield from requests(bench)
    yield from scratch(bench)


def worst_call(bench: Bench) -> Report:
    def run(way: Allocator) -> Sample:
        found = sample([bench.tools / "worst", way.name])
        if found.values.pop("free_blocks") != int(way.name):
            raise BenchError(f"heaps: the heap did not have {way.name} free blocks")
        return found

    counts = [str(count) for count in FREE_BLOCKS]
    samples = bench.compare("heaps", "worst call", run, ways(bench, counts), rounds=1)
    figures = {
        call: {count: samples[count][0].values[call] for count in counts}
        for call in samples[counts[0]][0].values
    }
    yield figures_table("Instructions of the worst call, by the number of free blocks", figures)


def replay(bench: Bench, command: Command) -> Sample:
    """Traces a program on glibc's malloc, and gives the utilisation in each row of a replay."""
    with tempfile.NamedTemporaryFile(dir=bench.output) as trace:
        preload = f"LD_PRELOAD={bench.tools / 'mtrace.so'}:libc_malloc_debug.so.0"
        execute(["env", preload, f"MALLOC_TRACE={trace.name}", *command])
        table = execute([bench.build / "karena", "replay", trace.name]).stdout
    rows = re.findall(r"^(\S+) .* ([\d.]+)%$", table, re.MULTILINE)
    return Sample({name: float(percent) for name, percent in rows})


def utilisation(bench: Bench) -> Report:
    figures = {
        name: bench.compare(
            "utilisation", name, lambda _: replay(bench, command), ways(bench, ["replay"]), rounds=1
        )["replay"][0].values
        for name, command in programs.commands(bench).items()
        if bench.selects(name)
    }
    yield figures_table("Peak utilisation on traces, %", figures)
