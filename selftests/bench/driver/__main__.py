# SPDX-License-Identifier: MIT
"""Compares karena with other allocators. docs/benchmarks.md has the method."""

import argparse
import dataclasses
import os
import sys
import time
from pathlib import Path

from . import REPOSITORY, BenchError, MissingSamplesError, allocators
from .allocators import Allocator, Role
from .bench import Bench, Item
from .page import SectionReport, select_results, write_page
from .process import Tools
from .provenance import Provenance
from .sections import SECTIONS, Section
from .store import Store
from .tables import Chart, Table
from .targets import Target, make_targets_table

DEFAULT_PERCENT = 30
QUICK_PERCENT = 10
COMMANDS = f"""\
a section ({', '.join(SECTIONS)}); default or all, for those sections; quick, for a few cases of the
named sections or of most default ones; report, to write docs/results.md from the saved samples"""


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="selftests/bench/run",
        description=__doc__,
        epilog='environment: BUILD, PEERS="NAME=PATH ...", KARENA_OPTIONS',
    )
    add = parser.add_argument
    add("commands", nargs="*", default=["loads"], metavar="COMMAND", help=COMMANDS)
    add("-l", "--loads", type=words, default=[], metavar="GLOB,...", help="only these cases")
    add("-a", "--allocators", type=words, metavar="NAME,...", help="only these allocators")
    add("-n", "--rounds", type=int, help="runs of each case on each allocator (by section)")
    add("-p", "--percent", type=int, help=f"of the steps in the section loads ({DEFAULT_PERCENT})")
    add("-r", "--reuse", action="store_true", help="run karena alone, beside saved peers")
    add("-b", "--brief", action="store_true", help="one line for each workload")
    add("--saved", action="store_true", help="run only what has no saved result")
    add("--median", action="store_true", help="take the median time of the rounds, not the least")
    add("--kernels", type=words, default=["6.12", "6.1"], help="of the guests (6.12,6.1)")
    add("--karena", type=Path, metavar="PATH", help="in place of $BUILD/libkarena.so")
    add("--tuning", action="append", default=[], type=Path, help="in place of user/*/tuning.h")
    add("--also", action="append", default=[], metavar="NAME=PATH", help="another karena build")
    add("--docs", type=Path, default=REPOSITORY / "docs", help="the directory that report writes")
    return parser


def select_sections(commands: list[str]) -> list[Section]:
    named = [
        section
        for section in SECTIONS.values()
        if section.name in commands
        or "all" in commands
        or ("default" in commands and section.is_default)
    ]
    if "quick" not in commands:
        return named
    return [s for s in named or SECTIONS.values() if s.quick_patterns is not None]


def parse_arguments() -> argparse.Namespace:
    parser = create_parser()
    arguments = parser.parse_intermixed_args()
    for command in arguments.commands:
        if command not in [*SECTIONS, "all", "default", "quick", "report"]:
            parser.error(f"no section is called {command}")
    arguments.is_quick = "quick" in arguments.commands
    arguments.has_report = "report" in arguments.commands
    arguments.sections = select_sections(arguments.commands)
    if not arguments.sections and arguments.is_quick:
        parser.error("the named sections have no quick form")
    if arguments.has_report and (arguments.is_quick or arguments.loads or arguments.brief):
        parser.error("report cannot be combined with quick, --loads or --brief")
    if any(value is not None and value < 1 for value in (arguments.rounds, arguments.percent)):
        parser.error("--rounds and --percent must be at least 1")
    return arguments


def list_allocators(arguments: argparse.Namespace, build: Path, tools: Tools) -> list[Allocator]:
    ours = [Allocator("karena", (arguments.karena or build / "libkarena.so").resolve(), Role.OURS)]
    ours += [allocators.parse(item, Role.OURS) for item in arguments.also]
    if options := os.environ.get("KARENA_OPTIONS"):
        ours = [a.with_options(a.name, options) for a in ours]
    return [
        *allocators.DEBIAN_PEERS,
        *(allocators.parse(item, Role.PEER) for item in os.environ.get("PEERS", "").split()),
        *ours,
        Allocator("floor", tools / "floor.so", Role.REFERENCE),
    ]


def choose_allocators(known: list[Allocator], selected_names: list[str] | None) -> list[Allocator]:
    names = [a.name for a in known]
    for name in selected_names or names:
        if names.count(name) != 1:
            raise BenchError(f"{name} must name exactly one of: {', '.join(names)}")
    chosen = [a for a in known if a.name in (selected_names or names)]
    for allocator in chosen:
        if not allocator.library.is_file():
            raise BenchError(f"{allocator.name}: {allocator.library} is missing")
    if all(a.role == Role.REFERENCE for a in chosen):
        raise BenchError("the floor needs an allocator beside it")
    return chosen


def make_bench(arguments: argparse.Namespace) -> Bench:
    build = REPOSITORY / os.environ.get("BUILD", "build")
    tools = Tools(build / "selftests/bench")
    if not (tools / "measure").exists():
        raise BenchError(f"nothing is built in {tools.directory}: run `make bench-programs`")
    known = list_allocators(arguments, build, tools)
    chosen = choose_allocators(known, arguments.allocators)
    karena = next(a for a in known if a.name == "karena")
    # Quick samples are saved apart, so that they never replace those of the results page.
    output = build / ("bench/quick" if arguments.is_quick else "bench")
    output.mkdir(parents=True, exist_ok=True)
    return Bench(
        build=build,
        tools=tools,
        output=output,
        store=Store(output / "results.json"),
        provenance=Provenance(tools, build, karena, [a for a in known if a != karena]),
        allocators=[a for a in chosen if a.role != Role.REFERENCE],
        floor=[a for a in chosen if a.role == Role.REFERENCE],
        has_named_allocators=bool(arguments.allocators),
        tuning_paths=arguments.tuning,
        patterns=arguments.loads,
        kernels=arguments.kernels,
        percent=arguments.percent or (QUICK_PERCENT if arguments.is_quick else DEFAULT_PERCENT),
        reuse=arguments.reuse,
        saved=arguments.saved,
        brief=arguments.brief or arguments.is_quick,
        uses_median_time=arguments.median,
    )


def configure_section(bench: Bench, section: Section, arguments: argparse.Namespace) -> Bench:
    quick_patterns = section.quick_patterns if arguments.is_quick else None
    return dataclasses.replace(
        bench,
        rounds=arguments.rounds or (1 if arguments.is_quick else section.round_count),
        patterns=bench.patterns or quick_patterns or [],
        is_in_guest=section.is_in_guest,
    )


def run_section(bench: Bench, section: Section) -> SectionReport:
    """Prints the tables, and writes them and the charts to bench.output."""
    start_s = time.monotonic()
    items: list[Item] = []
    tables = []
    for item in section.run(bench):
        items.append(item)
        if isinstance(item, Table):
            print(item.text(), end="\n\n", flush=True)
            tables.append(f"## {item.title}\n\n{item.markdown()}\n")
        elif isinstance(item, Chart):
            (bench.output / item.file_name).write_text(item.svg)
    if tables:
        (bench.output / f"{section.name}.md").write_text("\n".join(tables))
        print(f"bench: {section.name} took {time.monotonic() - start_s:.0f} s\n", flush=True)
    return SectionReport(section, items, bench.used_setups)


def run_sections(bench: Bench, arguments: argparse.Namespace) -> None:
    """A section that fails does not stop the others, but raises BenchError after them."""
    reports, failed_names = [], []
    for section in arguments.sections:
        try:
            reports.append(run_section(configure_section(bench, section, arguments), section))
        except BenchError as error:
            print(f"bench: {error}", file=sys.stderr)
            failed_names.append(section.name)
    if results := select_results(reports):
        measured = [target for target in Target if any(r.target == target for r in results)]
        print(make_targets_table(results, measured).text(), end="\n\n")
    if failed_names:
        raise BenchError(f"these sections failed: {', '.join(failed_names)}")
    if not any(report.items for report in reports):
        raise BenchError("no case was selected (the held-out workloads are the section held-out)")


def read_section(bench: Bench, section: Section) -> SectionReport:
    """From saved samples only. A section that lacks any of them is not reported."""
    bench = dataclasses.replace(bench, saved=True, is_read_only=True)
    try:
        return SectionReport(section, list(section.run(bench)), bench.used_setups)
    except MissingSamplesError as error:
        # Only two targets need another build, so a section may have run without it.
        if bench.other_builds:
            remaining = [a for a in bench.allocators if a not in bench.other_builds]
            return read_section(dataclasses.replace(bench, allocators=remaining), section)
        if section.is_default or error.is_partial or bench.used_setups:
            print(f"bench: {section.name} is left out: {error}", file=sys.stderr)
        return SectionReport(section, [], [])


def write_report(bench: Bench, directory: Path) -> None:
    # Another driver may have saved samples since this one started.
    bench = dataclasses.replace(bench, store=Store(bench.store.path))
    reports = [read_section(bench, section) for section in SECTIONS.values()]
    if not any(report.items for report in reports):
        raise BenchError(f"{bench.store.path} has no complete section to report")
    write_page(reports, directory)
    print(f"bench: wrote {directory / 'results.md'}")


def main() -> None:
    arguments = parse_arguments()
    try:
        bench = make_bench(arguments)
        if arguments.sections:
            run_sections(bench, arguments)
        if arguments.has_report:
            write_report(bench, arguments.docs)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted; the finished cases are saved")


if __name__ == "__main__":
    main()
