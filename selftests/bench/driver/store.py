# SPDX-License-Identifier: MIT
"""The saved samples. Several drivers may update one file concurrently."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import BenchError
from .process import Sample, compute_checksum

Samples = dict[str, list[Sample]]  # by allocator
Setup = dict[str, str]  # the conditions of a sample, such as "compiler", by their names

SETUPS_KEY = "setups"


def write_atomically(path: Path, text: str) -> None:
    temporary = path.with_name(f"{path.name}.{os.getpid()}")
    temporary.write_text(text)
    temporary.replace(path)


@contextlib.contextmanager
def read_json(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the content of `path`, if any. A type error in the block is reported as damage."""
    try:
        yield json.loads(path.read_text()) if path.exists() else {}
    except (ValueError, TypeError, AttributeError) as error:
        raise BenchError(f"{path} is damaged ({error}): remove it") from error


@contextlib.contextmanager
def update_json(path: Path) -> Iterator[dict[str, Any]]:
    """Like read_json(), but writes the content back, and holds a lock in between."""
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with read_json(path) as content:
            yield content
        write_atomically(path, json.dumps(content, default=vars))


class Store:
    """results.json: the latest samples by section, case and allocator, and their setups by id."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with read_json(path) as content:
            self.setups: dict[str, Setup] = content.pop(SETUPS_KEY, {})
            self.cases: dict[tuple[str, str], Samples] = {
                (section, case): {
                    name: [Sample(**run) for run in runs] for name, runs in samples.items()
                }
                for section, cases in content.items()
                for case, samples in cases.items()
            }

    def get_samples(self, section: str, case: str) -> Samples:
        return self.cases.setdefault((section, case), {})

    def add_setup(self, setup: Setup) -> str:
        """Returns the id of `setup`, which is saved with the next samples."""
        setup_id = compute_checksum(json.dumps(setup).encode())
        self.setups[setup_id] = setup
        return setup_id

    def save_samples(self, section: str, case: str, samples: Samples) -> None:
        self.get_samples(section, case).update(samples)
        with update_json(self.path) as content:
            content.setdefault(SETUPS_KEY, {}).update(self.setups)
            content.setdefault(section, {}).setdefault(case, {}).update(samples)
