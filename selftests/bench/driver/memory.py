# SPDX-License-Identifier: MIT
"""The memory of a running process tree, from /proc."""

import concurrent.futures
import contextlib
import itertools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from . import KIB

# Reading PSS walks each process's page tables, so it is sampled less often than RSS.
PSS_INTERVAL_S = 0.02

Metric = Literal["Rss", "Pss"]


def read_proc_field(pid: int, file_name: str, field: str) -> int:
    """The number after `field` in /proc/`pid`/`file_name`, or 0 if `pid` has exited."""
    try:
        text = Path(f"/proc/{pid}/{file_name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return 0
    _, _, remainder = text.partition(f"\n{field}:")
    return int(remainder.split(maxsplit=1)[0]) if remainder else 0


class ProcessTree:
    """The descendants of `root_pid`, without that process itself."""

    def __init__(self, root_pid: int) -> None:
        self.root_pid = root_pid
        # Cached, since /proc/PID/task/TID/children needs CONFIG_PROC_CHILDREN.
        self.parent_pids: dict[int, int] = {}

    def list_pids(self) -> list[int]:
        known = self.parent_pids
        self.parent_pids = {
            pid: known[pid] if pid in known else self.read_parent_pid(pid)
            for pid in map(int, filter(str.isdigit, os.listdir("/proc")))
        }
        pids = [self.root_pid]
        for ancestor in pids:
            pids += [pid for pid, parent in self.parent_pids.items() if parent == ancestor]
        return pids[1:]

    @staticmethod
    def read_parent_pid(pid: int) -> int:
        try:
            return read_proc_field(pid, "status", "PPid")
        except PermissionError:  # another user's process, with hidepid=1
            return 0

    def read_bytes(self, metric: Metric) -> int:
        return KIB * sum(read_proc_field(pid, "smaps_rollup", metric) for pid in self.list_pids())


@contextlib.contextmanager
def sample_pss(root_pid: int) -> Iterator[dict[str, float]]:
    """Yields a dict that gets the mean_bytes and peak_bytes of `root_pid`'s descendants on exit."""
    tree = ProcessTree(root_pid)
    stop = threading.Event()

    def read_sample() -> tuple[float, int]:
        return time.monotonic(), tree.read_bytes("Pss")

    def collect_samples() -> list[tuple[float, int]]:
        samples = [read_sample()]
        while not stop.wait(PSS_INTERVAL_S):
            samples.append(read_sample())
        return [*samples, read_sample()]

    values: dict[str, float] = {}
    with concurrent.futures.ThreadPoolExecutor(1) as sampler:
        future = sampler.submit(collect_samples)
        try:
            yield values
        finally:
            stop.set()
    samples = future.result()
    # Weighted by time, because samples are further apart while the processors are busy.
    byte_seconds = sum(
        (end_s - start_s) * (start_bytes + end_bytes) / 2
        for (start_s, start_bytes), (end_s, end_bytes) in itertools.pairwise(samples)
    )
    values["mean_bytes"] = byte_seconds / (samples[-1][0] - samples[0][0])
    values["peak_bytes"] = max(size_bytes for _, size_bytes in samples)
