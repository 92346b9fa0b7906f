#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Compares the CPU time of --check with a preloaded AddressSanitizer's, on the benchmark's inputs.

The rows are CPU time over glibc's. A slowdown is the time added to glibc's; the target is half of
AddressSanitizer's, which keeps few frames without frame pointers.
"""

import argparse
import os
import resource
import statistics
import subprocess
from pathlib import Path

SELFTESTS = Path(__file__).resolve().parents[2]
INPUTS = SELFTESTS / "bench/programs"
CXX_SOURCE = SELFTESTS / "debug/programs/containers.cc"
COMMANDS = {
    "python": ["/usr/bin/python3", str(INPUTS / "orders.py")],
    "perl": ["perl", str(INPUTS / "logs.pl")],
    "lua": ["lua5.4", str(INPUTS / "expressions.lua")],
    "sqlite": ["sqlite3", "-bail", "-init", "/dev/null", ":memory:", f".read '{INPUTS}/shop.sql'"],
    "g++": ["g++", "-std=c++23", "-O2", "-S", "-o", "-", str(CXX_SOURCE)],
}
COMMON_ENVIRONMENT = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1", "PERL_HASH_SEED": "1"}
ASAN_ENVIRONMENT = {
    "LD_PRELOAD": "libasan.so.8",
    "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
}


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_cpu_seconds(command: list[str], environment: dict[str, str]) -> float:
    start_seconds = get_children_cpu_seconds()
    subprocess.run(
        command,
        env=os.environ | COMMON_ENVIRONMENT | environment,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return get_children_cpu_seconds() - start_seconds


def print_row(name: str, values: list[float]) -> None:
    print(f"{name:8}", *(f"{value:10.2f}" for value in values), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libkarena.so")
    parser.add_argument("--rounds", type=int, default=3, help="the minimum of these is used")
    arguments = parser.parse_args()
    environments: dict[str, dict[str, str]] = {
        "glibc": {},
        "check": {"LD_PRELOAD": str(arguments.library.resolve()), "KARENA_OPTIONS": "check=1"},
        "asan": ASAN_ENVIRONMENT,
    }
    rows = []
    print(f"{'/ glibc':8} {'check':>10} {'asan':>10}")
    for name, command in COMMANDS.items():
        rounds = [
            [measure_cpu_seconds(command, environment) for environment in environments.values()]
            for _ in range(arguments.rounds)
        ]
        glibc_seconds, *other_seconds = (min(column) for column in zip(*rounds))
        rows.append([seconds / glibc_seconds for seconds in other_seconds])
        print_row(name, rows[-1])
    check_mean, asan_mean = (statistics.geometric_mean(column) for column in zip(*rows))
    print_row("mean", [check_mean, asan_mean])
    print(f"--check adds {(check_mean - 1) / (asan_mean - 1):.2f} of the time that asan adds,")
    print(f"and takes {check_mean / asan_mean:.2f} of its total time")


if __name__ == "__main__":
    main()
