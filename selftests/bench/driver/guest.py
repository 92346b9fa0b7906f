# SPDX-License-Identifier: MIT
"""Runs commands in a guest that has the module loaded. Only counts mean anything there."""

import os
import shlex
from collections.abc import Callable, Mapping

from . import REPOSITORY
from .allocators import Allocator, Role
from .bench import Bench, Samples, progress
from .process import ENVIRONMENT, TIMEOUT_S, Command, Output, execute

SEPARATOR = "end-of-command"


def on_device(allocators: list[Allocator]) -> list[Allocator]:
    """karena must fail rather than fall back, or a figure could be credited to the module."""
    return [
        a.with_options(a.name, "backend=device") if a.role == Role.OURS else a for a in allocators
    ]


def run(bench: Bench, kernel: str, commands: list[Command]) -> list[Output]:
    """One after another, in one boot."""
    if not commands:
        return []
    clean = ["env", "-i", *(f"{name}={value}" for name, value in ENVIRONMENT.items())]
    separate = f"echo {SEPARATOR}; echo {SEPARATOR} >&2"
    script = [f"{shlex.join([*clean, *map(str, command)])}\n{separate}" for command in commands]
    limit_s = TIMEOUT_S * len(commands)
    vm: Command = [REPOSITORY / "scripts/vm", "--kernel", kernel, "--timeout", str(limit_s), "--"]
    path = bench.output / "guest.sh"
    path.write_text("\n".join(script) + "\n")
    output = execute([*vm, "sh", "-e", path], os.environ, timeout_s=None)
    streams = [text.split(SEPARATOR + "\n")[:-1] for text in (output.stdout, output.stderr)]
    return [Output(stdout, stderr) for stdout, stderr in zip(*streams, strict=True)]


def compare(
    bench: Bench,
    kernel: str,
    section: str,
    cases: Mapping[str, Callable[[Allocator], Command]],
    allocators: list[Allocator],
) -> dict[str, Samples]:
    """Like Bench.compare(), for one round of several cases."""
    section = f"{section}-{kernel}"
    jobs = [(case, a) for case in cases for a in bench.stale(section, case, allocators)]
    progress(f"{section}: {len(jobs)} runs in a guest")
    commands = [cases[case](allocator) for case, allocator in jobs]
    # The first command after a boot also faults its files in, so it runs twice.
    outputs = run(bench, kernel, commands[:1] + commands)[1:]
    progress("")
    fresh: dict[str, Samples] = {case: {} for case in cases}
    for (case, allocator), output in zip(jobs, outputs, strict=True):
        fresh[case][allocator.name] = [output.sample(allocator)]
    return {case: bench.record(section, case, fresh[case], allocators) for case in cases}
