# SPDX-License-Identifier: MIT
"""What the default profile costs real programs, from its start to the file at exit.

Elapsed time varies by more than that cost. So perf samples each run, and its CPU time is divided by
the part that it spent in the program's own code, which is the same work with and without a profile.
"""

import collections
import dataclasses
import functools
import math
import statistics
from collections.abc import Callable
from pathlib import Path

from .. import BenchError
from ..allocators import Allocator
from ..bench import Bench, Report, Samples
from ..process import Command, Sample, Tools, execute
from ..tables import Table
from . import programs

PERIOD_NS = 100_000
KERNEL = "[kernel.kallsyms]"
# The processes that start the program.
WRAPPERS = ("perf-exec", "setpriv", "measure")
# The profiler runs code of these objects, so none counts as the program's own.
SHARED_OBJECTS = ("[", "ld-linux", "libc.so", "libdw", "libelf", "libkarena", "libz.so")


@dataclasses.dataclass
class RecordingTools(Tools):
    """Measures each command under `perf record`, which writes `data_path`."""

    data_path: Path

    def measured(self, allocator: Allocator, command: Command) -> Command:
        record = ["perf", "record", "-qBN", "-e", "cpu-clock", "-c", str(PERIOD_NS)]
        # The driver ends a run that hangs by killing perf.
        end_with_perf = ["setpriv", "--pdeathsig", "KILL"]
        return [*record, "-o", self.data_path, *end_with_perf, *super().measured(allocator, command)]


def count_samples(data_path: Path) -> collections.Counter[str]:
    """Returns the samples of each object, by its file name."""
    report = ["perf", "report", "--stdio", "-q", "-t", "\t", "-F", "sample,comm,dso"]
    counts: collections.Counter[str] = collections.Counter()
    for line in filter(None, execute([*report, "-i", data_path]).stdout.splitlines()):
        count, process_name, object_name = (field.strip() for field in line.split("\t"))
        if process_name not in WRAPPERS:
            counts[object_name] += int(count)
    return counts


def record_run(data_path: Path, run: Callable[[Allocator], Sample], allocator: Allocator) -> Sample:
    sample = run(allocator)
    counts = count_samples(data_path)
    data_path.unlink()
    if not counts[KERNEL]:
        raise BenchError("perf cannot sample the kernel: set kernel.perf_event_paranoid to 1")
    own_count = sum(count for name, count in counts.items() if not name.startswith(SHARED_OBJECTS))
    sample.values["user_ratio"] = (counts.total() - counts[KERNEL]) / own_count
    sample.values["cpu_ratio"] = counts.total() / own_count
    return sample


def format_cost(samples: Samples, key: str) -> str:
    """The mean over the rounds, with its standard error if there are several."""
    percents = [
        100 * (profiled.values[key] / plain.values[key] - 1)
        for plain, profiled in zip(samples["karena"], samples["profiled"])
    ]
    text = f"{statistics.mean(percents):+.1f}%"
    if len(percents) > 1:
        text += f" ±{statistics.stdev(percents) / math.sqrt(len(percents)):.1f}"
    return text


def cost(bench: Bench) -> Report:
    if not bench.karena:
        return
    profiled = [a.with_options("profiled", f"profile={bench.output}/heap") for a in bench.karena]
    tools = RecordingTools(bench.tools.directory, bench.output / "perf.data")
    rows = []
    for name, run in programs.runs(dataclasses.replace(bench, tools=tools)).items():
        if bench.selects(name):
            record = functools.partial(record_run, tools.data_path, run)
            samples = bench.compare("profiling", name, record, bench.karena + profiled)
            rows.append([name, *(format_cost(samples, key) for key in ("user_ratio", "cpu_ratio"))])
    for written in bench.output.glob("heap.*"):
        written.unlink(missing_ok=True)
    if rows:
        yield Table("Profiling: added CPU time", ["", "user", "user and kernel"], rows)
