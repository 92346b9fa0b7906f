# SPDX-License-Identifier: MIT
"""Reads the allocator's policy constants from tuning.h, so that the sweep follows them."""

import dataclasses
import re
import sys
from pathlib import Path

from . import GIB, KIB, MIB, REPOSITORY, BenchError

DEFAULT_GLOB = "user/*/tuning.h"
UNITS = {"KIB": KIB, "MIB": MIB, "GIB": GIB}
DEFINITION = re.compile(r"#\s*define\s+(\w+_(?:BYTES|SLOTS|BLOCKS))\s+(.*?)\s*(?:/[*/].*)?")
NUMBER = re.compile(r"([1-9][0-9]*)[uUlL]*")


@dataclasses.dataclass
class Thresholds:
    """The names of the constants that have each value."""

    sizes: dict[int, list[str]] = dataclasses.field(default_factory=dict)
    counts: dict[int, list[str]] = dataclasses.field(default_factory=dict)


def evaluate_product(expression: str) -> int | None:
    """Returns the value of a product of decimal numbers and UNITS, or None for anything else."""
    product = 1
    for factor in map(str.strip, expression.removeprefix("(").removesuffix(")").split("*")):
        if factor in UNITS:
            product *= UNITS[factor]
        elif number := NUMBER.fullmatch(factor):
            product *= int(number[1])
        else:
            return None
    return product


def read_constants(path: Path) -> dict[str, int]:
    constants = {}
    for line in path.read_text().splitlines():
        if not (definition := DEFINITION.fullmatch(line)):
            continue
        name, expression = definition.groups()
        if (value := evaluate_product(expression)) is None:
            print(f"bench: {path}: cannot evaluate {name}; it is not swept", file=sys.stderr)
        else:
            constants[name] = value
    if not constants:
        raise BenchError(f"{path} defines no *_BYTES, *_SLOTS or *_BLOCKS constant to sweep")
    return constants


def read_thresholds(paths: list[Path]) -> Thresholds:
    """Reads `paths`, or DEFAULT_GLOB if there are none. Sizes above 1 GiB are omitted."""
    thresholds = Thresholds()
    paths = paths or sorted(REPOSITORY.glob(DEFAULT_GLOB))
    if not paths:
        print(f"bench: there is no {DEFAULT_GLOB}; no thresholds are swept", file=sys.stderr)
    for path in paths:
        for name, value in read_constants(path).items():
            if not name.endswith("_BYTES"):
                thresholds.counts.setdefault(value, []).append(name)
            elif value <= GIB:
                thresholds.sizes.setdefault(value, []).append(name)
    return thresholds
