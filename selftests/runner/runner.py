#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Runs test programs natively and in guests, one boot for each, and sums up their results."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tap import Tally, judge

RUN_PROGRAMS = "selftests/runner/run-programs"
WITH_GLIBC = "selftests/runner/with-glibc"
START = "@@ start "
STATUS = "@@ status "
GUEST_SECONDS = 900


@dataclass
class Place:
    name: str
    command: list[str]  # what the programs are run under
    programs: list[str]


def short_name(program: str) -> str:
    return "/".join(Path(program).with_suffix("").parts[-2:])


class Session:
    """Follows the output of run-programs in one place."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.tally = Tally()
        self.finished = 0
        self.running = False
        self.started_at = time.monotonic()
        self.output: list[str] = []  # of the running program
        self.other_output: list[str] = []  # of the guest itself

    def finish_program(self, status: int | None) -> None:
        name = short_name(self.place.programs[self.finished])
        tally = judge(self.output, status)
        seconds = time.monotonic() - self.started_at
        sys.stdout.write(
            f"{'FAIL' if tally.failures else 'ok':4} {self.place.name:11} {name:32}"
            f" {tally.passed:3}/{tally.count():<3} {seconds:5.1f} s\n"
        )
        sys.stdout.flush()
        self.tally.add(tally, f"{self.place.name} {name}: ")
        self.finished += 1
        self.running = False
        self.output = []

    def feed(self, line: str) -> None:
        if line.startswith(START):
            self.running = True
            self.started_at = time.monotonic()
        elif line.startswith(STATUS) and self.running:
            self.finish_program(int(line.removeprefix(STATUS)))
        else:
            (self.output if self.running else self.other_output).append(line)

    def close(self, status: int) -> None:
        """scripts/vm fails if the kernel warned, so that too ends up here."""
        if status:
            said = self.other_output + self.output
            self.tally.fail(f"{self.place.name}: the run ended with status {status}", said)
        while self.finished < len(self.place.programs):
            self.finish_program(None)


def run_place(place: Place, logs: Path) -> Tally:
    session = Session(place)
    with (logs / f"{place.name}.log").open("wb", buffering=0) as log, subprocess.Popen(
        [*place.command, RUN_PROGRAMS, *place.programs],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout
        for line in process.stdout:
            log.write(line)
            session.feed(line.decode(errors="backslashreplace").rstrip("\r\n"))
    session.close(process.returncode)
    return session.tally


def make_places(args: argparse.Namespace) -> list[Place]:
    """The slowest come first, so that the others fill the time beside them."""

    def environment(backend: str, build: Path = args.build) -> list[str]:
        return ["env", f"BUILD={build}", f"KARENA_OPTIONS=backend={backend}"]

    def guest(kernel: str, *flags: str) -> list[str]:
        vm = [args.vm, "--kernel", kernel, "--timeout", str(GUEST_SECONDS), *flags, "--"]
        return [*vm, *environment("device"), "TEST_GUEST=1"]

    places = [Place(kernel, guest(kernel), args.guest) for kernel in args.kernels]
    places.append(Place("native", environment("mmap"), args.native))
    with_glibc = [WITH_GLIBC, str(args.glibc_directory), *environment("mmap")]
    places.append(Place("new-glibc", with_glibc, args.new_glibc))
    on_debug_build = environment("mmap", args.debug_directory)
    places.append(Place("debug-build", on_debug_build, args.debug_build))
    for kernel in args.kernels[-1:]:
        places.append(Place("nozap", guest(kernel, "--no-arena", "--no-zap"), args.nozap))
    return [place for place in places if place.programs]


def summarize(tallies: Iterable[Tally], logs: Path) -> int:
    total = Tally()
    for tally in tallies:
        total.add(tally, "")
    for skip in total.skips:
        print("SKIPPED", skip)
    for failure in total.failures:
        print("FAILED", failure)
    print(f"The full output is in {logs}/")
    print(total)
    return 1 if total.failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--debug-directory", type=Path, default=Path("build/debug"))
    parser.add_argument("--glibc-directory", type=Path, default=Path("build/glibc"))
    parser.add_argument("--vm", default="scripts/vm")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--kernels", nargs="*", default=[])
    for place in "native", "guest", "nozap", "new-glibc", "debug-build":
        parser.add_argument(f"--{place}", nargs="*", default=[], metavar="PROGRAM")
    args = parser.parse_args()
    places = make_places(args)
    if not places:
        parser.error("no test is selected")
    logs = args.build / "test-logs"
    logs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        return summarize(pool.map(lambda place: run_place(place, logs), places), logs)


if __name__ == "__main__":
    sys.exit(main())
