# SPDX-License-Identifier: MIT
"""What the checking modes cost real programs, beside AddressSanitizer and Valgrind."""

import functools
import itertools

from ..allocators import DEBIAN, GLIBC, Allocator, Role
from ..bench import Bench, Figures, Report, geometric_means
from ..process import Command, Sample
from ..speed import with_mean
from ..tables import Table, figure
from . import programs

# Like --check, it is to look for misuse and not for leaks.
ASAN = Allocator(
    "asan",
    DEBIAN / "libasan.so.8",
    Role.REFERENCE,
    ("ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0",),
)
VALGRIND = GLIBC.variant("valgrind")
SAMPLED_GUARDS = "guard=100000"


def checked(bench: Bench) -> list[Allocator]:
    return [a.with_options("check", "check=1") for a in bench.karena]


def compare(bench: Bench, section: str, rivals: list[Allocator]) -> Figures:
    results = programs.compare(bench, section, rivals) if bench.karena else {}
    return bench.figures(results, "time_ns", 1e6)


def table(title: str, times: Figures, base: str) -> Table:
    others = [name for name in geometric_means(times) if name != base]
    rows = [
        [case, figure(row[base]), *(f"{row[name] / row[base]:.3f}" for name in others)]
        for case, row in with_mean(times).items()
    ]
    return Table(title, ["", f"{base} ms", *(f"{name} / {base}" for name in others)], rows)


def against_asan(bench: Bench) -> Report:
    if times := compare(bench, "check", [GLIBC, *checked(bench), ASAN]):
        mean = geometric_means(times)
        added_ratio = (mean["check"] - mean["glibc"]) / (mean["asan"] - mean["glibc"])
        yield table("Checking: time", times, "glibc")
        yield Table(
            "Checking: time added to glibc's",
            ["", "check / asan"],
            [["geometric mean", f"{added_ratio:.3f}"]],
        )


def run_checked(bench: Bench, command: Command, allocator: Allocator) -> Sample:
    settings = list(itertools.takewhile(lambda word: "=" in str(word), command))
    tool = ["valgrind", "-q"] if allocator == VALGRIND else []
    return bench.tools.measure(allocator, [*settings, *tool, *command[len(settings) :]])


def against_valgrind(bench: Bench) -> Report:
    """One round: Valgrind is slow, and the gap is far wider than the noise."""
    both = [*checked(bench), VALGRIND]
    results = {
        name: bench.compare(
            "valgrind", name, functools.partial(run_checked, bench, command), both, rounds=1
        )
        for name, command in programs.commands(bench).items()
        if bench.karena and bench.selects(name)
    }
    if times := bench.figures(results, "time_ns", 1e6):
        yield table("Checking against Valgrind: time", times, "check")


def guards(bench: Bench) -> Report:
    guarded = [a.with_options("guarded", SAMPLED_GUARDS) for a in bench.karena]
    if times := compare(bench, "guards", bench.karena + guarded):
        yield table(f"Sampled guards, {SAMPLED_GUARDS}: time", times, "karena")
