# SPDX-License-Identifier: MIT
"""The memory of real programs through bursts of work and a final idle period.

A program in programs/footprint/ prints one line of results when its work is done, and then blocks
until its standard input ends. The servers are idle when the driver sends them nothing.
"""

import functools
import random
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from .. import MIB, SOURCE, BenchError, postgres, redis
from ..allocators import Allocator, add_jemalloc_variant
from ..bench import Bench, Report, figures_table, geometric_means, noise_column
from ..memory import Metric, ProcessTree
from ..process import Command, Output, Sample, Tools, compute_checksum, execute, spawn
from ..speed import with_mean
from ..targets import Target, get_worst_result
from .redis_memory import CACHE_SETTINGS, drifting_writes

PROGRAMS = SOURCE / "programs/footprint"
IDLE_S = 2.5
BURST_INTERVAL_S = 0.2
EXPIRY_POLL_INTERVAL_S = 0.05
PERSISTENT_KEY_STRIDE = 10

MEAN_TARGETS = {
    "idle_bytes": Target.FOOTPRINT_IDLE,
    "mean_bytes": Target.FOOTPRINT_MEAN,
    "peak_bytes": Target.FOOTPRINT_PEAK,
}
WORST_CASE_TARGETS = {
    "idle_bytes": Target.FOOTPRINT_WORST_IDLE,
    "peak_bytes": Target.FOOTPRINT_WORST_PEAK,
}
GLIBC_MARGIN_MIB = 4

Runner = Callable[[Allocator], Sample]


def measure_idle_bytes(measure_pid: int, metric: Metric = "Rss") -> int:
    """Sleeps for IDLE_S, then reads the memory of `measure_pid`'s descendants."""
    time.sleep(IDLE_S)
    idle_bytes = ProcessTree(measure_pid).read_bytes(metric)
    if not idle_bytes:
        raise BenchError("exited before the end of the idle period")
    return idle_bytes


def run_program(tools: Tools, allocator: Allocator, command: Command) -> Sample:
    with spawn(tools.measured(allocator, command)) as child:
        result = child.stdout.readline()
        if not result:
            raise BenchError("printed no result")
        idle_bytes = measure_idle_bytes(child.pid)
    sample = Output(result, child.stderr).sample(allocator)
    sample.values["idle_bytes"] = idle_bytes
    return sample


def run_node(tools: Tools, allocator: Allocator) -> Sample:
    node = shutil.which("node")
    if not node:
        raise BenchError("node is not in PATH: install Node.js 26 or later")
    return run_program(tools, allocator, [node, PROGRAMS / "responses.mjs"])


@functools.cache
def compile_java(output_directory: Path) -> Path:
    """Returns the class path. Compiling in the measured JVM would add the compiler's memory."""
    execute(["javac", "-d", output_directory / "classes", PROGRAMS / "Gateway.java"])
    return output_directory / "classes"


def run_java(bench: Bench, allocator: Allocator) -> Sample:
    options = ["-Xms64m", "-Xmx64m", "-XX:MaxDirectMemorySize=256m"]
    command: Command = ["java", *options, "-cp", compile_java(bench.output), "Gateway"]
    return run_program(bench.tools, allocator, command)


@functools.cache
def generate_session_bursts() -> list[bytes]:
    """Sessions with a TTL below one second, except for one in PERSISTENT_KEY_STRIDE."""
    generator = random.Random(1)

    def generate_command(index: int) -> str:
        value = "s" * min(int(generator.lognormvariate(6, 0.9)) + 1, 16_000)
        ttl = f"PX {generator.randrange(300, 700)}" if index % PERSISTENT_KEY_STRIDE else ""
        return f"SET session:{index} {value} {ttl}"

    return [
        redis.encode(map(generate_command, range(start, start + 50_000)))
        for start in range(0, 150_000, 50_000)
    ]


@functools.cache
def generate_inline_load() -> list[bytes]:
    """A bulk import in the inline protocol, as from a text file piped to the server."""
    generator = random.Random(1)
    lines = (
        b"SET item:%d %b\r\n" % (index, b"v" * generator.randint(200, 2500))
        for index in range(100_000)
    )
    return [b"".join(lines)]


def run_redis(
    tools: Tools, allocator: Allocator, bursts: list[bytes], settings: list[str]
) -> Sample:
    with redis.serve(tools, allocator, *settings) as server:
        for index, burst in enumerate(bursts):
            time.sleep(BURST_INTERVAL_S if index else 0)
            server.checksum(burst)
        while ",expires=0," not in server.info()["db0"]:
            time.sleep(EXPIRY_POLL_INTERVAL_S)
        server.sample.values["idle_bytes"] = measure_idle_bytes(server.measure_pid)
    return server.sample


SHOP_SQL = """\
CREATE TABLE customers AS SELECT i AS id, md5(i::text) AS name FROM generate_series(0, 4999) i;
CREATE TABLE orders AS SELECT i AS id, i * 7919 % 5000 AS customer_id, i % 997 AS amount, \
repeat(md5(i::text), 1 + i % 4) AS note FROM generate_series(1, 30000) i;
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id);
VACUUM FREEZE ANALYZE;
"""
SORT_SQL = """
SELECT count(*), max(digest) FROM
  (SELECT md5(i::text) AS digest, i FROM generate_series(1, 200000) i ORDER BY 1) sorted;"""
REPORT_QUERIES = [
    """SELECT count(*), max(total) FROM (SELECT name, sum(amount) AS total
       FROM orders JOIN customers c ON c.id = customer_id GROUP BY name) totals;""",
    """SELECT length(json_agg(o ORDER BY note)::text) FROM orders o WHERE amount < 200;""",
    """SELECT sum(rank) FROM (SELECT rank() OVER (PARTITION BY customer_id ORDER BY note)
       FROM orders WHERE id < 15000) ranks;""",
]


def run_postgres(
    tools: Tools, allocator: Allocator, pool_size: int, queries: list[str], settings: list[str]
) -> Sample:
    """Each of `pool_size` connections runs every query, eight connections at a time."""
    active_count = 8
    with postgres.serve(tools, allocator, SHOP_SQL, *settings) as server:
        clients = [server.connect() for _ in range(pool_size)]
        rows = [
            postgres.run_query(clients[start : start + active_count], sql)
            for sql in queries
            for start in range(0, pool_size, active_count)
        ]
        server.sample.checksum = compute_checksum("".join(rows).encode())
        server.sample.values["idle_bytes"] = measure_idle_bytes(server.measure_pid, "Pss")
    return server.sample


def get_runners(bench: Bench) -> dict[str, Runner]:
    """A runner prepares its input when it is called, so that unselected cases need no package."""
    tools = bench.tools

    def bind_command(*command: str | Path) -> Runner:
        return functools.partial(run_program, tools, command=command)

    return {
        "python": bind_command("PYTHONHASHSEED=1", "python3", PROGRAMS / "indexer.py"),
        "ruby": bind_command("ruby", PROGRAMS / "pages.rb"),
        "perl": bind_command("PERL_HASH_SEED=1", "perl", PROGRAMS / "sessions.pl"),
        "lua": bind_command("lua5.4", PROGRAMS / "levels.lua"),
        "node": functools.partial(run_node, tools),
        "java": functools.partial(run_java, bench),
        "redis-expiry": lambda a: run_redis(tools, a, generate_session_bursts(), []),
        "redis-eviction": lambda a: run_redis(tools, a, drifting_writes(), CACHE_SETTINGS),
        "redis-load": lambda a: run_redis(tools, a, generate_inline_load(), []),
        "postgres-sort": lambda a: run_postgres(tools, a, 8, [SORT_SQL], ["--work_mem=64MB"]),
        "postgres-pool": lambda a: run_postgres(tools, a, 32, REPORT_QUERIES, []),
    }


def report_footprint(bench: Bench) -> Report:
    allocators = add_jemalloc_variant(bench.allocators, "jemalloc-bg", "background_thread:true")
    results = {
        case: bench.compare("footprint", case, run, allocators)
        for case, run in get_runners(bench).items()
        if bench.selects(case)
    }
    if not results:
        return
    for title, key, unit in [
        (f"memory after {IDLE_S} s idle, in MiB", "idle_bytes", MIB),
        ("mean memory, in MiB", "mean_bytes", MIB),
        ("peak memory, in MiB", "peak_bytes", MIB),
        ("CPU time, in ms", "cpu_ns", 1e6),
    ]:
        table = figures_table(f"Footprint: {title}", with_mean(bench.figures(results, key, unit)))
        table.add_column("noise", noise_column(results, key))
        yield table
    if bench.has_contest:
        for key, target in MEAN_TARGETS.items():
            yield bench.against_best_peer(target, geometric_means(bench.figures(results, key)))
    if bench.karena and "glibc" in bench.peers:
        for key, target in WORST_CASE_TARGETS.items():
            ratios = {
                case: (row["karena"] - GLIBC_MARGIN_MIB) / row["glibc"]
                for case, row in bench.figures(results, key, MIB).items()
            }
            yield get_worst_result(target, ratios)
    cpu_ns = geometric_means(bench.figures(results, "cpu_ns"))
    yield from bench.against_other_builds(Target.FOOTPRINT_REGRESSION, cpu_ns)
