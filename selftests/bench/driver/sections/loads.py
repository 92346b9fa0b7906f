# SPDX-License-Identifier: MIT
"""The allocation-bound workloads: their time and memory, and the time of their single calls."""

from ..bench import Bench, Figures, Report, Samples, figures_table, geometric_means, noise_column
from ..charts import ratio_chart
from ..process import execute
from ..speed import MEAN, Speed, relative, with_mean
from ..tables import Chart
from ..targets import Target, get_worst_result

# Reading the clock around each call makes a workload several times slower.
TIMED_PERCENT = 25
CXX_LOAD_PREFIXES = ("cxx-", "graph", "string-builder")


def select_loads(bench: Bench, is_held_out: bool = False) -> dict[str, list[str]]:
    """The flags of each workload, by name."""
    lines = execute([bench.tools / "loads", "--list"]).stdout.splitlines()
    return {
        name: flags
        for name, *flags in map(str.split, lines)
        if bench.selects(name) and ("held-out" in flags) == is_held_out
    }


def compare_loads(
    bench: Bench, section: str, loads: dict[str, list[str]], program: str, percent: int
) -> dict[str, Samples]:
    def compare_load(name: str, flags: list[str]) -> Samples:
        steps_percent = 100 if "unscaled" in flags else percent
        return bench.compare(
            section,
            # Samples of different lengths are saved apart.
            f"{name} {steps_percent}%",
            lambda a: bench.tools.measure(a, [bench.tools / program, name, str(steps_percent)]),
            bench.allocators + (bench.floor if "floor" in flags else []),
        )

    return {name: compare_load(name, flags) for name, flags in loads.items()}


def report_floor(bench: Bench, time: Figures) -> Report:
    """How far the workloads' own work leaves room to improve on the best peer."""
    floored = {
        case: row | {"fastest on each": min(row.values())}
        for case, row in time.items()
        if "floor" in row
    }
    if not floored:
        return
    means = geometric_means(floored)
    best = bench.best_peer(means)
    row = {name: means[name] / means[best] for name in ("karena", "floor", "fastest on each")}
    title = f"The {len(floored)} workloads with a floor: time, as a ratio to {best}"
    yield figures_table(title, {MEAN: row})


def report_loads(bench: Bench) -> Report:
    results = compare_loads(bench, "loads", select_loads(bench), "loads", bench.percent)
    if not results:
        return
    loads = Speed(bench, results)
    yield from loads.report(f"Workloads at {bench.percent}% of their steps", "loads.svg")
    yield from bench.against_other_builds(Target.LOADS_REGRESSION, geometric_means(loads.time))
    if not bench.has_contest:
        return
    yield from report_floor(bench, loads.time)
    yield from loads.report_targets(Target.LOADS_TIME, Target.LOADS_COST, Target.LOADS_WORST)
    if phases := {
        case: row["karena"] / row["glibc"]
        for case, row in loads.peak.items()
        if case.startswith("phases-") and "glibc" in row
    }:
        yield get_worst_result(Target.PHASES_PEAK, phases)


def report_held_out(bench: Bench) -> Report:
    results = compare_loads(bench, "held-out", select_loads(bench, is_held_out=True), "loads", 100)
    if not results:
        return
    loads = Speed(bench, results)
    yield from loads.report("Held-out workloads", "held-out.svg")
    if bench.has_contest:
        targets = Target.HELD_OUT_TIME, Target.HELD_OUT_COST, Target.HELD_OUT_WORST
        yield from loads.report_targets(*targets)


def report_latency(bench: Bench) -> Report:
    """Of the churn workloads, or else of those asked for; C++ operators are not timed."""
    loads = {
        name: flags
        for name, flags in select_loads(bench).items()
        if ("churn" in flags or bench.patterns) and not name.startswith(CXX_LOAD_PREFIXES)
    }
    results = compare_loads(bench, "latency", loads, "loads-timed", TIMED_PERCENT)
    if not results:
        return
    base = bench.allocators[0].name
    panels = {}
    for title, key, unit, ns, target in [
        ("99.99th percentile", "p9999_ns", "ns", 1, Target.LATENCY_P9999),
        ("worst time", "worst_ns", "µs", 1000, Target.LATENCY_WORST),
    ]:
        figures = with_mean(bench.figures(results, key, ns))
        table = figures_table(f"One call: {title}, in {unit}", figures)
        table.add_column("noise", noise_column(results, key))
        yield table
        panels[f"{title} / {base}"] = relative(figures, {c: r[base] for c, r in figures.items()})
        if bench.has_contest:
            yield bench.against_best_peer(target, figures[MEAN])
    yield Chart("The time of one call", "latency.svg", ratio_chart(panels), is_detail=True)
