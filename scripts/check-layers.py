#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Checks the #include lines of user/ against its layers.

A file may include headers of its own layer and of lower ones. Within a layer, the modules must
form no cycle; NAME.c, NAME.h and NAME_inline.h are one module. Exits with 1 on a violation.
"""

import argparse
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the lowest level to the highest. The layers of one level must not include each other.
# A file belongs to the nearest enclosing directory that is listed.
LEVELS = [
    ["base"],
    ["arena"],
    ["core"],
    ["reclaimer"],
    ["mark"],
    ["gc", "heap"],
    ["debug/runtime"],
    ["debug/backtrace"],
    ["debug/finding"],
    ["debug/check", "debug/leak", "debug/profile", "debug/trace"],
    ["debug"],
    ["libc"],
    ["cli"],
]
ROOT = Path(__file__).resolve().parent.parent / "user"
LEVEL_BY_LAYER = {ROOT / name: level for level, names in enumerate(LEVELS) for name in names}
INCLUDE_PATTERN = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def format_path(path: Path) -> str:
    return str(path.relative_to(ROOT.parent))


def get_module(path: Path) -> str:
    return format_path(path.with_suffix("")).removesuffix("_inline")


def find_layer(path: Path) -> Path:
    for directory in path.parents:
        if directory in LEVEL_BY_LAYER:
            return directory
    sys.exit(f"{path}: in no layer; add its directory to LEVELS in {sys.argv[0]}")


def read_includes(source: Path) -> Iterator[tuple[int, Path]]:
    """Yields the line number and the header of each #include that resolves to a file in ROOT."""
    lines = source.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for line_number, line in enumerate(lines, 1):
        if not (match := INCLUDE_PATTERN.match(line)):
            continue
        search_path = [source.parent, ROOT] if match[1] == '"' else [ROOT]
        candidates = ((directory / match[2]).resolve() for directory in search_path)
        header = next(filter(Path.is_file, candidates), None)
        if header and header.is_relative_to(ROOT):
            yield line_number, header


def find_violations(sources: list[Path]) -> Iterator[str]:
    """Yields a message for each forbidden #include, and for one cycle of each layer."""
    graphs: dict[Path, graphlib.TopologicalSorter[str]] = {}
    for source in sources:
        layer = find_layer(source)
        graph = graphs.setdefault(layer, graphlib.TopologicalSorter())
        for line_number, header in read_includes(source):
            header_layer = find_layer(header)
            if header_layer == layer:
                if get_module(source) != get_module(header):
                    graph.add(get_module(source), get_module(header))
            elif LEVEL_BY_LAYER[header_layer] >= LEVEL_BY_LAYER[layer]:
                yield (
                    f"{format_path(source)}:{line_number}: includes {format_path(header)}, "
                    f"but {format_path(header_layer)} is not below {format_path(layer)}"
                )
    for graph in graphs.values():
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            yield "include cycle: " + " -> ".join(reversed(error.args[1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="searched recursively")
    arguments = parser.parse_args()
    sources: set[Path] = set()
    for directory in arguments.directories:
        if not directory.is_dir() or not directory.resolve().is_relative_to(ROOT):
            parser.error(f"{directory} is not a directory in {ROOT}")
        sources.update(directory.resolve().rglob("*.[ch]"))
    violations = list(find_violations(sorted(sources)))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
