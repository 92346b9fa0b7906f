# SPDX-License-Identifier: MIT
"""Redis's memory: fragmentation under eviction, and what is copied on write during BGSAVE.

Only figures that Redis takes from the kernel or from malloc_usable_size() are used. Its
allocator_* fields describe the jemalloc that it links to, whichever malloc is at work.
"""

import functools
import random
import time

from .. import MIB, BenchError, redis
from ..allocators import Allocator
from ..bench import Bench, Report, figures_table
from ..process import Sample

# A little more than two of the ticks on which Redis reads its resident size.
SETTLE_S = 0.25
CACHE_BYTES = 64 * MIB
CACHE_SETTINGS = ["--maxmemory", str(CACHE_BYTES), "--maxmemory-policy", "allkeys-lru"]
ENTRY_BYTES = 80  # about what Redis adds to each value
SAVED_KEYS = 300_000
WRITES_DURING_SAVE = 10_000


def writes(seed: int, count: int, keys: int, low_bytes: int, high_bytes: int) -> bytes:
    generator = random.Random(seed)
    return redis.encode(
        f"SET key:{generator.randrange(keys)} {'v' * generator.randrange(low_bytes, high_bytes)}"
        for _ in range(count)
    )


@functools.cache
def drifting_writes() -> list[bytes]:
    """Each batch is about the size of the whole cache, with larger values than the last."""
    return [
        writes(low, CACHE_BYTES // (low * 3 // 2 + ENTRY_BYTES), 10**9, low, 2 * low)
        for low in (100, 400, 1600)
    ]


def eviction(bench: Bench, allocator: Allocator) -> Sample:
    with redis.serve(bench.tools, allocator, *CACHE_SETTINGS) as server:
        for batch in drifting_writes():
            server.send(batch)
        time.sleep(SETTLE_S)
        info = server.info()
        if not int(info["evicted_keys"]):
            raise BenchError("Redis evicted nothing")
        resident = int(info["used_memory_rss"])
        server.sample.values["resident_bytes"] = resident
        server.sample.values["fragmentation"] = resident / int(info["used_memory"])
    return server.sample


@functools.cache
def snapshot_writes() -> tuple[bytes, bytes]:
    return (
        writes(1, SAVED_KEYS, SAVED_KEYS, 50, 800),
        writes(2, WRITES_DURING_SAVE, SAVED_KEYS, 50, 800),
    )


def snapshot(bench: Bench, allocator: Allocator) -> Sample:
    before, during = snapshot_writes()
    # A pause after one key in 20 makes the save outlast the writes on any allocator.
    with redis.serve(bench.tools, allocator, "--rdb-key-save-delay", "-20") as server:
        server.send(before)
        server.send(redis.encode(["BGSAVE"]) + during)
        if server.info()["rdb_bgsave_in_progress"] != "1":
            raise BenchError("BGSAVE ended before the writes did")
        while (info := server.info())["rdb_bgsave_in_progress"] == "1":
            time.sleep(SETTLE_S)
        if info["rdb_last_bgsave_status"] != "ok":
            raise BenchError("BGSAVE failed")
        server.sample.values["copied_bytes"] = int(info["rdb_last_cow_size"])
    return server.sample


def report(bench: Bench) -> Report:
    results = {
        case: bench.compare("redis", case, functools.partial(run, bench), rounds=1)
        for case, run in [("eviction", eviction), ("snapshot", snapshot)]
    }
    rows = {
        title: bench.figures({case: results[case]}, key, unit)[case]
        for title, case, key, unit in [
            ("evicting at 64 MiB: resident MiB", "eviction", "resident_bytes", MIB),
            ("evicting at 64 MiB: resident / used", "eviction", "fragmentation", 1),
            ("BGSAVE: peak MiB", "snapshot", "peak_bytes", MIB),
            ("BGSAVE: MiB copied on write", "snapshot", "copied_bytes", MIB),
        ]
    }
    yield figures_table("Redis's memory", rows)
