# SPDX-License-Identifier: MIT
"""Debian's own programs, on inputs from programs/ or generated here."""

import functools
import random
from collections.abc import Callable, Iterator

from .. import SOURCE, redis
from ..allocators import Allocator
from ..bench import Bench, Report, Samples, geometric_means
from ..process import Command, Sample, execute
from ..speed import Speed
from ..store import write_atomically
from ..targets import Target

INPUTS = SOURCE / "programs"


def schedule_problem(jobs: int = 12, machines: int = 8) -> Iterator[str]:
    """Job-shop schedules under ever tighter deadlines, in SMT-LIB."""
    generator = random.Random(1)
    for _ in range(6):
        yield "(reset)(declare-const deadline Int)"
        tasks: list[tuple[int, str, str]] = []
        for job in range(jobs):
            ready = "0"
            for machine in generator.sample(range(machines), machines):
                start = f"start_{job}_{machine}"
                end = f"(+ {start} {generator.randint(1, 20)})"
                yield f"(declare-const {start} Int)(assert (<= {ready} {start}))"
                for other, its_start, its_end in tasks:
                    if other == machine:
                        yield f"(assert (or (<= {end} {its_start}) (<= {its_end} {start})))"
                tasks.append((machine, start, end))
                ready = end
            yield f"(assert (<= {ready} deadline))"
        for deadline in (400, 300, 260, 100):
            yield f"(push)(assert (<= deadline {deadline}))(check-sat)(pop)"


@functools.cache
def redis_requests() -> bytes:
    """Cached pages, profiles, feeds and a leaderboard, written, read and deleted."""
    generator = random.Random(1)

    def commands() -> Iterator[str]:
        for step in range(100_000):
            user, other = generator.randrange(50_000), generator.randrange(50_000)
            yield f"SET page:{user} {'p' * (16 << generator.randrange(6))}{step}"
            yield f"HSET user:{user} field:{step % 8} {'v' * generator.randrange(8, 100)}"
            yield f"LPUSH feed:{user % 2000} {'f' * generator.randrange(8, 60)}"
            yield f"ZADD scores {step} user:{user}"
            yield f"GET page:{other}"
            yield f"LRANGE feed:{other % 2000} 0 4"
            yield f"DEL page:{other} user:{other}" if step % 4 == 0 else f"HLEN user:{other}"

    return redis.encode(commands())


def run_redis(bench: Bench, allocator: Allocator) -> Sample:
    requests = redis_requests()
    with redis.serve(bench.tools, allocator) as server:
        server.checksum(requests)
    return server.sample


def commands(bench: Bench) -> dict[str, Command]:
    problem = bench.output / "schedule.smt2"
    write_atomically(problem, "\n".join(schedule_problem()))
    # The compiler proper: g++ itself only waits for it.
    compiler = execute(["g++", "-print-prog-name=cc1plus"]).stdout.strip()
    compile_flags = ["-quiet", "-fpreprocessed", "-O2", "-frandom-seed=1", "-o", "-"]
    read_sql = f".read '{INPUTS}/shop.sql'"
    return {
        "python": ["PYTHONMALLOC=malloc", "PYTHONHASHSEED=1", "python3", INPUTS / "orders.py"],
        "perl": ["PERL_HASH_SEED=1", "perl", INPUTS / "logs.pl"],
        "lua": ["lua5.4", INPUTS / "expressions.lua"],
        "g++": [compiler, *compile_flags, bench.tools / "compile.ii"],
        "sqlite": ["sqlite3", "-bail", "-init", "/dev/null", ":memory:", read_sql],
        "z3": ["z3", problem],
    }


def runs(bench: Bench) -> dict[str, Callable[[Allocator], Sample]]:
    measured: dict[str, Callable[[Allocator], Sample]] = {
        name: functools.partial(bench.tools.measure, command=command)
        for name, command in commands(bench).items()
    }
    return measured | {"redis": functools.partial(run_redis, bench)}


def compare(bench: Bench, section: str, allocators: list[Allocator]) -> dict[str, Samples]:
    return {
        name: bench.compare(section, name, run, allocators)
        for name, run in runs(bench).items()
        if bench.selects(name)
    }


def speed(bench: Bench) -> Report:
    results = compare(bench, "programs", bench.allocators)
    if not results:
        return
    programs = Speed(bench, results)
    yield from programs.report("Programs", "programs.svg")
    if bench.has_contest:
        yield bench.against_best_peer(Target.PROGRAMS_TIME, geometric_means(programs.time))
