# SPDX-License-Identifier: MIT
"""What every section works with: the settings, interleaved rounds, and the saved samples."""

import dataclasses
import fnmatch
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from . import BenchError, MissingSamplesError
from .allocators import Allocator, Role
from .process import Sample, Tools
from .provenance import Provenance
from .store import Samples as Samples
from .store import Setup, Store
from .tables import Chart, Table, figure
from .targets import Result, Target

Figures = dict[str, dict[str, float]]  # by case, then by allocator
Item = Table | Chart | Result
Report = Iterable[Item]


@dataclasses.dataclass
class Bench:
    build: Path
    tools: Tools
    output: Path
    store: Store
    provenance: Provenance
    allocators: list[Allocator]
    floor: list[Allocator]  # empty if it was not selected
    has_named_allocators: bool  # whether --allocators was given
    tuning_paths: list[Path]
    patterns: list[str]
    kernels: list[str]
    percent: int
    reuse: bool
    saved: bool
    brief: bool
    uses_median_time: bool
    # The rest is set for each section.
    rounds: int = 1
    is_in_guest: bool = False
    is_read_only: bool = False  # a case without saved samples raises MissingSamplesError
    used_setups: list[Setup] = dataclasses.field(default_factory=list, init=False)

    @property
    def peers(self) -> list[str]:
        return [a.name for a in self.allocators if a.role == Role.PEER]

    @property
    def karena(self) -> list[Allocator]:
        """The build that the targets are for; empty if it was not selected."""
        return [a for a in self.allocators if a.name == "karena"]

    @property
    def other_builds(self) -> list[Allocator]:
        """Those that --also names."""
        return [a for a in self.allocators if a.role == Role.OURS and a.name != "karena"]

    def selects(self, case: str) -> bool:
        return not self.patterns or any(fnmatch.fnmatch(case, p) for p in self.patterns)

    def stale(self, section: str, case: str, allocators: list[Allocator]) -> list[Allocator]:
        """Those that have to run, because their saved samples are absent or are to be renewed."""
        known = self.store.get_samples(section, case)
        missing = ", ".join(a.name for a in allocators if a.name not in known)
        if missing and self.is_read_only:
            raise MissingSamplesError(f"{case} has no samples of {missing}", bool(known))
        return [
            a
            for a in allocators
            if a.name not in known or not (self.saved or (self.reuse and a.role != Role.OURS))
        ]

    def compare(
        self,
        section: str,
        case: str,
        run: Callable[[Allocator], Sample],
        allocators: list[Allocator] | None = None,
        rounds: int | None = None,
    ) -> Samples:
        """Runs each allocator once a round, starting each round with a different one."""
        allocators = self.allocators if allocators is None else allocators
        order = self.stale(section, case, allocators)
        fresh: Samples = {a.name: [] for a in order}
        for _ in range(rounds or self.rounds):
            for allocator in order:
                progress(f"{section}: {case} on {allocator.name}")
                fresh[allocator.name].append(run(allocator))
            order = order[1:] + order[:1]
        progress("")
        return self.record(section, case, fresh, allocators)

    def record(
        self, section: str, case: str, fresh: Samples, allocators: list[Allocator]
    ) -> Samples:
        """Saves the fresh samples if all agree, and returns them among the saved ones."""
        known = self.store.get_samples(section, case)
        samples = {a.name: fresh.get(a.name) or known[a.name] for a in allocators}
        checksums = {
            name: {run.checksum for run in runs if run.values} for name, runs in samples.items()
        }
        if len({checksum for found in checksums.values() for checksum in found}) > 1:
            raise BenchError(f"{section}: the results of {case} differ: {checksums}")
        for allocator in allocators:
            for run in fresh.get(allocator.name, []):
                setup = self.provenance.describe_setup(allocator, self.is_in_guest)
                run.setup_id = self.store.add_setup(setup)
        if fresh:
            self.store.save_samples(section, case, fresh)
        for runs in samples.values():
            setup = self.store.setups.get(runs[0].setup_id, {"karena": "not recorded"})
            self.used_setups.append(setup | {"rounds": str(len(runs))})
        return samples

    def estimate(self, runs: list[Sample], key: str) -> float:
        """Interference only adds time, so a time is the least of `runs`. All else is the median."""
        values = [run.values[key] for run in runs if run.values]
        is_time = key.split("_")[-1] == "ns"
        return min(values) if is_time and not self.uses_median_time else statistics.median(values)

    def figures(self, results: dict[str, Samples], key: str, unit: float = 1) -> Figures:
        """An allocator that completed no run of a case has no figure for it."""
        return {
            case: {
                name: self.estimate(runs, key) / unit
                for name, runs in samples.items()
                if any(run.values for run in runs)
            }
            for case, samples in results.items()
        }

    def best_peer(self, row: dict[str, float]) -> str:
        return min(self.peers, key=row.__getitem__)

    @property
    def has_contest(self) -> bool:
        return bool(self.peers and self.karena)

    def against_best_peer(self, target: Target, row: dict[str, float]) -> Result:
        best = self.best_peer(row)
        return Result(target, row["karena"] / row[best], best)

    def against_other_builds(self, target: Target, row: dict[str, float]) -> list[Result]:
        builds = self.other_builds if self.karena else []
        return [Result(target, row["karena"] / row[a.name], a.name) for a in builds]


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def noise(runs: list[Sample], key: str) -> float:
    """Half the range, as a share of the median."""
    values = [run.values[key] for run in runs]
    return (max(values) - min(values)) / 2 / statistics.median(values)


def noise_column(results: dict[str, Samples], key: str) -> list[str]:
    """The median noise of each case's allocators."""
    return [
        f"±{statistics.median(noise(runs, key) for runs in samples.values()):.0%}"
        if all(len(runs) > 1 for runs in samples.values())
        else "-"
        for samples in results.values()
    ]


def columns(figures: Figures) -> list[str]:
    return list(dict.fromkeys(name for row in figures.values() for name in row))


def geometric_means(figures: Figures) -> dict[str, float]:
    """For the allocators that have a figure in every row."""
    return {
        name: statistics.geometric_mean(row[name] for row in figures.values())
        for name in columns(figures)
        if all(name in row for row in figures.values())
    }


def figures_table(title: str, figures: Figures, names: list[str] | None = None) -> Table:
    names = names or columns(figures)
    rows = [
        [case, *(figure(row[name]) if name in row else "-" for name in names)]
        for case, row in figures.items()
    ]
    return Table(title, ["", *names], rows)
