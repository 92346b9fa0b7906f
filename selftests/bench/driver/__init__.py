# SPDX-License-Identifier: MIT
"""The benchmark driver. Each module uses only those after it:

__main__, page, sections/, calibration, points, thresholds, speed, guest, bench, provenance, store,
postgres, redis, memory, process, charts, targets, tables, allocators.
"""

from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
REPOSITORY = SOURCE.parent.parent
KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


class BenchError(Exception):
    """A measurement could not be made, or cannot be trusted."""


class MissingSamplesError(BenchError):
    """A report needs samples that are not saved. `is_partial`: their case has other samples."""

    def __init__(self, message: str, is_partial: bool = False) -> None:
        super().__init__(message)
        self.is_partial = is_partial
