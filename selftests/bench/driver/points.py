# SPDX-License-Identifier: MIT
"""The points of the sweep: allocation patterns of real programs, as parameters of tools/sweep.c."""

import dataclasses
from collections.abc import Iterator

from . import GIB, KIB, MIB
from .thresholds import Thresholds

ORDERS = ["lifo", "fifo", "random", "churn", "survivors"]


def format_number(number: int) -> str:
    for suffix, unit in [("G", GIB), ("M", MIB), ("K", KIB)]:
        if number % unit == 0:
            return f"{number // unit}{suffix}"
    return str(number)


@dataclasses.dataclass(frozen=True)
class Point:
    """The fields after `group` are the tool's parameters, with the tool's defaults."""

    group: str
    size: int | tuple[int, int]
    live: int = 0
    blocks: int = 1
    drift: int = 1
    write: str = "all"
    buffer: int = 0
    call: str = "malloc"
    align: int = 64
    order: str = "fifo"
    realloc: str = "none"
    step: int = 64
    upper: int = 0
    threads: int = 1
    free: str = "self"
    sleepers: int = 0

    def get_arguments(self) -> list[str]:
        """All but `rounds`, which calibration.py chooses."""
        arguments = []
        for field in dataclasses.fields(self)[1:]:
            value = getattr(self, field.name)
            if value == field.default:
                continue
            if isinstance(value, tuple):
                value = "-".join(map(format_number, value))
            elif isinstance(value, int):
                value = format_number(value)
            arguments.append(f"{field.name}={value}")
        return arguments

    def get_minimum_round_count(self) -> int:
        """A second round shows whether memory is reused, and drifting sizes need several."""
        if self.drift > 1:
            return 6
        return 1 if max(self.live, self.upper) > 128 * MIB else 2


def get_live_bytes(size: int) -> int:
    """A live set of many blocks of `size`, if that fits in the time of a point."""
    return max(size, min(size * 100_000, 24 * MIB))


def generate_size_points() -> Iterator[Point]:
    """One size at a time: objects, strings, buffers and arrays."""
    sizes = [1, 8, 24, 48, 100, 200, 520, 1000, 2100, 4 * KIB, 5000, 10_000, 20_000, 40_000]
    for size in [*sizes, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000]:
        yield Point("size", size, live=get_live_bytes(size))
    for size in [16, 3000, 50_000, 600_000, 6_000_000, 50_000_000, 100_000_000]:
        yield Point("temporary", size)


def generate_live_set_points() -> Iterator[Point]:
    """Caches and object graphs of mixed sizes."""
    for sizes, live_sets in [
        ((8, 256), [4 * KIB, 64 * KIB, MIB, 6 * MIB]),
        ((16, 16 * KIB), [64 * KIB, MIB, 8 * MIB, 64 * MIB]),
        ((4 * KIB, MIB), [MIB, 8 * MIB, 64 * MIB]),
        ((256 * KIB, 16 * MIB), [16 * MIB, 64 * MIB]),
    ]:
        for live in live_sets:
            yield Point("live", sizes, live=live, order="churn")


def generate_density_points() -> Iterator[Point]:
    """Hash tables, stacks and buffers that are sized for the worst case."""
    for size, blocks in [(20_000, 2000), (200_000, 500), (3_000_000, 50), (50_000_000, 4)]:
        for call in ["malloc", "calloc"]:
            for write in ["sparse", "byte", "none"]:
                yield Point("density", size, blocks=blocks, write=write, call=call)
    for write in ["sparse", "byte", "none"]:
        yield Point("density", GIB, write=write)
        yield Point("density", GIB, write=write, call="calloc")
    for size in [40, 3000, 200_000, 20_000_000]:
        yield Point("density", size, live=get_live_bytes(size), call="calloc")
    for write in ["sparse", "byte"]:
        for call in ["malloc", "calloc"]:
            sizes = (16 * KIB, 4 * MIB)
            yield Point("density", sizes, live=64 * MIB, write=write, call=call, order="churn")
    for size, buffer in [(64 * KIB, 2000), (256 * KIB, 64 * KIB), (MIB, 16 * KIB), (MIB, MIB)]:
        blocks = min(1000, 32 * MIB // buffer)
        yield Point("connection", size, blocks=blocks, write="byte", buffer=buffer)
    yield Point("connection", 8 * MIB, blocks=100, write="byte", buffer=200_000, call="calloc")


def generate_aligned_points() -> Iterator[Point]:
    """Vectors, buffers for direct I/O, and the chunks of a runtime's own heap."""
    for size, align, blocks, write in [
        (24, 32, 100_000, "all"),
        (100, 64, 100_000, "all"),
        (1000, 512, 20_000, "all"),
        (100, 4 * KIB, 5000, "all"),
        (4 * KIB, 4 * KIB, 5000, "all"),
        (100_000, 4 * KIB, 200, "all"),
        (5000, 64 * KIB, 1000, "all"),
        (256 * KIB, 256 * KIB, 100, "all"),
        (256 * KIB, 256 * KIB, 500, "byte"),
        (4 * KIB, MIB, 300, "all"),
        (2 * MIB, 2 * MIB, 12, "all"),
        (2 * MIB, 2 * MIB, 100, "sparse"),
        (100_000, 16 * MIB, 30, "all"),
        (64 * MIB, 64 * MIB, 8, "byte"),
    ]:
        yield Point("aligned", size, blocks=blocks, write=write, call="aligned", align=align)
    for align, buffer in [(32 * KIB, 200), (256 * KIB, 20_000), (2 * MIB, 100_000)]:
        yield Point("aligned", 4 * KIB, blocks=200, buffer=buffer, call="aligned", align=align)
    for sizes, align in [((64, 4 * KIB), 64), ((4 * KIB, MIB), 4 * KIB)]:
        yield Point("aligned", sizes, live=16 * MIB, call="aligned", align=align, order="churn")


def generate_order_points() -> Iterator[Point]:
    """Stacks, queues, hash tables, caches, and phases that leave long-lived blocks behind."""
    for sizes, live in [
        ((16, 128), 6 * MIB),
        ((128, 4 * KIB), 24 * MIB),
        ((4 * KIB, 128 * KIB), 32 * MIB),
        ((128 * KIB, 4 * MIB), 32 * MIB),
    ]:
        for order in ORDERS:
            yield Point("order", sizes, live=live, order=order)
    for size, live in [(32, 6 * MIB), (512, 24 * MIB), (16 * KIB, 24 * MIB)]:
        for order in ["fifo", "churn", "survivors"]:
            yield Point("drift", (size, 2 * size), live=live, drift=64, order=order)


def generate_realloc_points() -> Iterator[Point]:
    """String builders, vectors, records read into a large buffer, and resized work areas."""
    for size, step, blocks in [
        (200, 1, 5000),
        (5000, 24, 2000),
        (100_000, 100, 200),
        (3_000_000, 4 * KIB, 8),
        (40_000_000, 64 * KIB, 1),
    ]:
        yield Point("realloc", size, blocks=blocks, realloc="step", step=step)
    for size, step, blocks in [(500, 16, 10_000), (20_000, 500, 500), (2_000_000, 20_000, 8)]:
        yield Point("realloc", size, blocks=blocks, realloc="interleave", step=step)
    for size in [300, 5000, 100_000, 3_000_000, 50_000_000]:
        yield Point("realloc", size, live=get_live_bytes(size), realloc="double")
    for size, blocks in [(300_000, 500), (10_000_000, 30), (GIB, 1)]:
        yield Point("realloc", size, blocks=blocks, write="byte", realloc="double")
    yield Point("realloc", 10_000_000, blocks=10, write="sparse", realloc="double")
    for size, upper in [
        (40, 256),
        (600, KIB),
        (100, 4 * KIB),
        (2100, 4 * KIB),
        (5000, 64 * KIB),
        (36_000, 64 * KIB),
        (20_000, MIB),
        (600_000, MIB),
        (1_000_000, 64 * MIB),
    ]:
        live = 2 * get_live_bytes(size)
        yield Point("realloc", size, live=live, realloc="shrink", upper=upper)
    yield Point("realloc", (128, 4 * KIB), live=48 * MIB, realloc="shrink", upper=16 * KIB)
    for sizes in [(64, 16 * KIB), (16 * KIB, 4 * MIB)]:
        yield Point("realloc", sizes, live=32 * MIB, order="churn", realloc="double")
    for size, upper in [(100, 300), (3000, 9000), (50_000, 150_000), (MIB, 3 * MIB)]:
        yield Point("realloc", size, blocks=4, realloc="bounce", upper=upper)
    yield Point("realloc", 20_000_000, write="sparse", realloc="bounce", upper=60_000_000)


def generate_thread_points() -> Iterator[Point]:
    """Worker pools, pipelines, and a thread for each connection."""
    small, mixed, large = (16, 512), (16, 64 * KIB), (64 * KIB, MIB)
    for threads in [2, 8, 64, 500, 2000]:
        yield Point("busy", small, live=4 * MIB // max(threads, 8) // KIB * KIB, threads=threads)
        live = 16 * MIB // threads // KIB * KIB
        yield Point("busy", mixed, live=live, order="churn", threads=threads)
    for threads in [2, 8, 64]:
        yield Point("busy", large, live=16 * MIB // threads, order="churn", threads=threads)
    yield Point("busy", MIB, write="byte", buffer=16 * KIB, threads=500)
    for free in ["neighbour", "consumer"]:
        for threads in [2, 16, 200]:
            for sizes, live in [(small, 4 * MIB), (mixed, 16 * MIB)]:
                live = live // threads // KIB * KIB
                yield Point("remote", sizes, live=live, threads=threads, free=free)
        yield Point("remote", large, live=8 * MIB, threads=2, free=free)
        yield Point("remote", mixed, live=2 * MIB, order="random", threads=8, free=free)
    for sleepers in [16, 200, 2000]:
        yield Point("sleeping", small, live=256 * KIB, order="churn", sleepers=sleepers)
        yield Point("sleeping", mixed, live=MIB, order="churn", sleepers=sleepers)
    for sleepers in [16, 200]:
        yield Point("sleeping", 100_000, sleepers=sleepers)
    yield Point("sleeping", large, live=4 * MIB, order="churn", sleepers=32)


def generate_size_threshold_points(group: str, value: int) -> Iterator[Point]:
    """One byte either side of `value`, and a sixteenth, in case sizes are rounded up first."""
    below, above = value - value // 16, value + value // 16
    # Filling a larger block would take most of a second.
    write = "all" if value <= 256 * MIB else "sparse"
    for size in filter(None, [value - 1, value + 1]):
        yield Point(group, size, live=get_live_bytes(size), write=write)
    for size in [below, above]:
        blocks = max(1, min(2000, 256 * MIB // value))
        yield Point(group, size, blocks=blocks, write="byte", order="churn")
    write = "all" if value <= 16 * MIB else "sparse"
    yield Point(group, below, write=write, realloc="bounce", upper=above)
    if value >= 4 * KIB:
        size = min(value // 256, 4000 if value <= 64 * MIB else 100_000)
        for live in [below, above]:
            yield Point(group, size, live=live)


def generate_threshold_points(thresholds: Thresholds) -> Iterator[Point]:
    for value, names in sorted(thresholds.sizes.items()):
        yield from generate_size_threshold_points("+".join(names), value)
    for value, names in sorted(thresholds.counts.items()):
        for blocks in filter(None, [value - 1, value + 1]):
            for size in [48, 5000, 200_000]:
                if size * blocks <= 256 * MIB:
                    yield Point("+".join(names), size, blocks=blocks)


def list_points(thresholds: Thresholds) -> list[Point]:
    return [
        *generate_size_points(),
        *generate_live_set_points(),
        *generate_density_points(),
        *generate_aligned_points(),
        *generate_order_points(),
        *generate_realloc_points(),
        *generate_thread_points(),
        *generate_threshold_points(thresholds),
    ]
