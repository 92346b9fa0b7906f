# SPDX-License-Identifier: MIT
"""The fixed costs: starting a tiny program, and the instructions of the fast path."""

import sys
import tempfile
from pathlib import Path

from .. import KIB, BenchError
from ..allocators import Allocator, Role
from ..bench import Bench, Report, figures_table
from ..process import Sample, execute
from ..targets import Result, Target

STARTUP_ROUNDS_FACTOR = 5
PAIRS = 50_000


def startup(bench: Bench) -> Report:
    tools = bench.tools
    empty = Allocator("empty", tools / "empty.so", Role.OURS)

    def run(allocator: Allocator) -> Sample:
        # The verifier has a run of its own here, as loading it would hide part of the difference.
        if allocator != empty:
            tools.measure(allocator, [tools / "tiny"])
        command = [f"LD_PRELOAD={allocator.library}", *allocator.environment, str(tools / "tiny")]
        memory = execute(["env", *command, "report"])
        time = execute([tools / "repeat", *command])
        return Sample(memory.values() | time.values(), memory.stdout)

    rounds = STARTUP_ROUNDS_FACTOR * bench.rounds
    results = {"tiny": bench.compare("startup", "tiny", run, [empty, *bench.allocators], rounds)}
    time = bench.figures(results, "time_ns", 1000)["tiny"]
    memory = bench.figures(results, "resident_bytes", KIB)["tiny"]
    rows = {"start to exit, µs": time, "resident, KiB": memory}
    yield figures_table("A tiny program, beside an empty preloaded library", rows)
    if "karena" in time:
        yield Result(Target.STARTUP, time["karena"] / time["empty"])


def instructions_outside_main(profile: str) -> int:
    """Sums the self cost in an uncompressed callgrind profile. A call's own line is inclusive."""
    total, function, previous = 0, "", ""
    for line in profile.splitlines():
        if line.startswith("fn="):
            function = line.removeprefix("fn=")
        elif line[:1].isdigit() and function != "main" and not previous.startswith("calls="):
            total += int(line.split()[1])
        previous = line
    return total


def count_instructions(bench: Bench, allocator: Allocator, blocks: int, pairs: int) -> int:
    with tempfile.TemporaryDirectory() as directory:
        profile = Path(directory) / "profile"
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        callgrind += ["--compress-strings=no", "--compress-pos=no"]
        program = [str(bench.tools / "pairs"), str(blocks), str(pairs // blocks)]
        execute(bench.tools.preloaded(allocator, callgrind + program)).sample(allocator)
        return instructions_outside_main(profile.read_text())


def runs_under_valgrind(bench: Bench, allocator: Allocator) -> bool:
    """Some peers reserve more address space than Valgrind has. Ours has no such excuse."""
    try:
        if allocator.role == Role.PEER:
            count_instructions(bench, allocator, 1, 1)
    except BenchError:
        print(f"bench: {allocator.name} fails under Valgrind and is not counted", file=sys.stderr)
        return False
    return True


def instructions(bench: Bench) -> Report:
    def run(allocator: Allocator, blocks: int) -> Sample:
        if not runs_under_valgrind(bench, allocator):
            return Sample({})
        # Start-up and warming are the same in both runs, and cancel.
        short, long = (count_instructions(bench, allocator, blocks, n * PAIRS) for n in (1, 2))
        return Sample({"instructions": (long - short) / PAIRS})

    results = {
        case: bench.compare("instructions", case, lambda a: run(a, blocks), rounds=1)
        for case, blocks in [("one at a time", 1), ("1000 at a time", 1000)]
    }
    figures = bench.figures(results, "instructions")
    yield figures_table("Instructions for malloc plus free of 64 bytes", figures)
