# SPDX-License-Identifier: MIT
"""The search for bad cases: peak memory over the points of the sweep, and the longest pause."""

import dataclasses
import functools
import os
import statistics

from .. import KIB, MIB, REPOSITORY
from ..allocators import GLIBC, JEMALLOC, Allocator, Role
from ..bench import Bench, Figures, Report, Samples, figures_table
from ..calibration import Calibration
from ..points import list_points
from ..process import Sample
from ..tables import Table, figure
from ..targets import Result, Target, get_worst_result
from ..thresholds import read_thresholds

# The peers that set the peak limit. The others matter only where they are faster than both.
REFERENCES = [GLIBC.name, JEMALLOC.name]
PEAK_FACTOR = 1.25
PEAK_SLACK_MIB = 4
# Another peer is killed once it has taken this multiple of the faster reference's time.
TIMEOUT_FACTOR = 1.25
SLOWEST_ROW_COUNT = 10

# Longer than karena's default delay, so that the freed pages become due for release.
LIGHT_WORK_MS = 1500
# The arguments of tools/pause.c: scenario, block bytes, heap MiB, light work in ms.
PAUSE_CASES = {
    "growth-1k": ("growth", KIB, 512, 0),
    "drop-half-4k": ("drop-half", 4 * KIB, 1024, LIGHT_WORK_MS),
    "teardown-128": ("teardown", 128, 256, LIGHT_WORK_MS),
    "shuffled-1k": ("shuffled", KIB, 512, LIGHT_WORK_MS),
    "teardown-200k": ("teardown", 200 * KIB, 512, LIGHT_WORK_MS),
    "teardown-4m": ("teardown", 4 * MIB, 512, LIGHT_WORK_MS),
    "remote-1k": ("remote", KIB, 512, LIGHT_WORK_MS),
}


def format_command(bench: Bench, tool: str, arguments: str) -> str:
    return f"`{os.path.relpath(bench.tools / tool, REPOSITORY)} {arguments}`"


def measure_point(
    bench: Bench, arguments: list[str], reference_times_ns: list[float], allocator: Allocator
) -> Sample:
    """The rounds of a point suit the references, and could take another peer minutes."""
    command = [str(bench.tools / "sweep"), *arguments]
    if allocator.role == Role.PEER and allocator.name not in REFERENCES and reference_times_ns:
        timeout_ms = round(TIMEOUT_FACTOR * min(reference_times_ns) / 1e6)
        return bench.tools.try_measure(allocator, command, timeout_ms)
    sample = bench.tools.measure(allocator, command)
    if allocator.name in REFERENCES:
        reference_times_ns.append(sample.values["time_ns"])
    return sample


def list_reused_reference_times(bench: Bench, case: str) -> list[float]:
    saved = bench.store.get_samples("sweep", case) if bench.reuse or bench.saved else {}
    return [run.values["time_ns"] for name in REFERENCES for run in saved.get(name, [])]


def measure_points(bench: Bench) -> dict[str, Samples]:
    """By case, which is a point's group and parameters: samples of a changed point are not used."""
    path = bench.build / "bench/sweep-rounds.json"
    calibration = Calibration(bench.tools, path, bench.is_read_only)
    results = {}
    for point in list_points(read_thresholds(bench.tuning_paths)):
        arguments = point.get_arguments()
        names = [*point.group.split("+"), " ".join([point.group, *arguments])]
        if any(map(bench.selects, names)):
            arguments.append(f"rounds={calibration.get_round_count(point)}")
            case = " ".join([point.group, *arguments])
            reference_times_ns = list_reused_reference_times(bench, case)
            run = functools.partial(measure_point, bench, arguments, reference_times_ns)
            results[case] = bench.compare("sweep", case, run)
    return results


def get_group(case: str) -> str:
    group = case.partition(" ")[0]
    return group if group.islower() else "thresholds"


def compute_time_ratios(name: str, times: Figures, peers: list[str]) -> dict[str, float]:
    return {
        case: row[name] / min(peer_times)
        for case, row in times.items()
        if (peer_times := [row[peer] for peer in peers if peer in row])
    }


def compute_peak_ratios(name: str, peaks: Figures) -> dict[str, float]:
    return {
        case: row[name] / (PEAK_FACTOR * max(reference_peaks) + PEAK_SLACK_MIB)
        for case, row in peaks.items()
        if (reference_peaks := [row[peer] for peer in REFERENCES if peer in row])
    }


def make_group_table(name: str, measures: dict[str, dict[str, float]]) -> Table:
    """`measures` has the ratio at each point, by column title."""
    groups: dict[str, list[str]] = {}
    for case in next(iter(measures.values())):
        groups.setdefault(get_group(case), []).append(case)
    groups["all"] = [case for cases in groups.values() for case in cases]
    title = f"Sweep: {name} in each group, as the geometric mean and the worst of its points"
    table = Table(title, ["", "points"], [[group, str(len(c))] for group, c in groups.items()])
    for measure, ratios in measures.items():
        values = [[ratios[case] for case in cases] for cases in groups.values()]
        table.add_column(measure, [figure(statistics.geometric_mean(each)) for each in values])
        table.add_column("worst", [figure(max(each)) for each in values])
    return table


def make_point_table(
    bench: Bench, title: str, ratios: dict[str, float], figures: Figures, cases: list[str]
) -> Table:
    """The points in `cases`, highest ratio first, each with its figures and its command line."""
    cases = sorted(cases, key=ratios.__getitem__, reverse=True)
    names = [a.name for a in bench.allocators]
    table = figures_table(title, {case: figures[case] for case in cases}, names)
    table.header[0], table.text_columns, table.ends_with_text = "ratio", 0, True
    for row, case in zip(table.rows, cases):
        row[0] = figure(ratios[case])
    commands = [format_command(bench, "sweep", case.partition(" ")[2]) for case in cases]
    table.add_column("command", commands)
    return table


def get_sweep_result(target: Target, ratios: dict[str, float]) -> Result:
    """Names the worst point by its group alone; the section's tables have its parameters."""
    result = get_worst_result(target, ratios)
    result.detail = f"{get_group(result.detail)};{result.detail.partition(';')[2]}"
    return result


def report_build(bench: Bench, name: str, times: Figures, peaks: Figures) -> Report:
    time_ratios = compute_time_ratios(name, times, bench.peers)
    peak_ratios = compute_peak_ratios(name, peaks)
    glibc_ratios = {case: row[name] / row["glibc"] for case, row in peaks.items() if "glibc" in row}
    measures = {
        "time / fastest peer": time_ratios,
        "peak / glibc": glibc_ratios,
        "peak / limit": peak_ratios,
    }
    if not time_ratios:
        return
    yield make_group_table(name, {title: ratios for title, ratios in measures.items() if ratios})
    slowest = sorted(time_ratios, key=time_ratios.__getitem__)[-SLOWEST_ROW_COUNT:]
    title = f"Sweep: the slowest points of {name}, in ms (-: the peer timed out or failed)"
    yield make_point_table(bench, title, time_ratios, times, slowest)
    if failing := [case for case, ratio in peak_ratios.items() if ratio > 1]:
        title = f"Sweep: {name} peaks above the limit at {len(failing)} of {len(peaks)} points, MiB"
        yield make_point_table(bench, title, peak_ratios, peaks, failing)
    drift_ratios = {case: glibc_ratios[case] for case in glibc_ratios if get_group(case) == "drift"}
    for target, ratios in [
        (Target.SWEEP_TIME, time_ratios),
        (Target.SWEEP_PEAK, peak_ratios),
        (Target.DRIFT_PEAK, drift_ratios),
    ]:
        if ratios:
            yield get_sweep_result(target, ratios)


def report_sweep(bench: Bench) -> Report:
    results = measure_points(bench)
    if not results:
        return
    peaks = bench.figures(results, "peak_bytes", MIB)
    times = bench.figures(results, "time_ns", 1e6)
    if (bench.patterns and not bench.brief) or not bench.peers:
        names = [a.name for a in bench.allocators]
        yield figures_table("Sweep: peak MiB", peaks, names)
        yield figures_table("Sweep: ms", times, names)
    if bench.karena:
        yield from report_build(bench, "karena", times, peaks)
    for build in bench.other_builds:
        for item in report_build(bench, build.name, times, peaks):
            if isinstance(item, Table):
                yield dataclasses.replace(item, is_detail=True)


def report_pauses(bench: Bench) -> Report:
    # The target is absolute, so two peers are enough unless --allocators names others.
    allocators = [
        a
        for a in bench.allocators
        if bench.has_named_allocators or a.role == Role.OURS or a.name in REFERENCES
    ]
    cases = {case: list(map(str, PAUSE_CASES[case])) for case in PAUSE_CASES if bench.selects(case)}
    results = {
        case: bench.compare(
            "pause",
            case,
            functools.partial(bench.tools.measure, command=[bench.tools / "pause", *arguments]),
            allocators,
        )
        for case, arguments in cases.items()
    }
    if not results:
        return
    pauses = bench.figures(results, "longest_ns", 1e6)
    table = figures_table("The longest malloc or free, in ms of the thread's CPU time", pauses)
    commands = [format_command(bench, "pause", " ".join(words)) for words in cases.values()]
    table.add_column("command", commands)
    table.ends_with_text = True
    yield table
    if bench.karena:
        yield get_worst_result(Target.PAUSE, {case: row["karena"] for case, row in pauses.items()})
