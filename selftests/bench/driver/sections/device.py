# SPDX-License-Identifier: MIT
"""karena on the device against karena on mmap, in a guest: page faults and system calls."""

import functools

from .. import SOURCE, guest
from ..allocators import Allocator
from ..bench import Bench, Report
from ..process import Command
from ..tables import Table
from . import loads

PERCENT = "10"
BACKENDS = ["device", "mmap"]
COUNTS = {"faults": "faults", "system calls": "system_calls"}


def report(bench: Bench) -> Report:
    def counted(name: str, allocator: Allocator) -> Command:
        load = bench.tools.preloaded(allocator, [bench.tools / "loads", name, PERCENT])
        return [SOURCE / "tools/count-calls", *load]

    backends = [a.with_options(b, f"backend={b}") for a in bench.karena for b in BACKENDS]
    names = list(loads.select_loads(bench))
    if not backends or not names:
        return
    for kernel in bench.kernels:
        cases = {name: functools.partial(counted, name) for name in names}
        results = guest.compare(bench, kernel, "device", cases, backends)
        table = Table(f"Device against mmap, Linux {kernel} guest", [""], [[n] for n in names])
        for title, key in COUNTS.items():
            figures = bench.figures(results, key)
            table.header += [f"{title}: {backend}" for backend in BACKENDS]
            for row, counts in zip(table.rows, figures.values()):
                row += [f"{counts[backend]:.0f}" for backend in BACKENDS]
        yield table
