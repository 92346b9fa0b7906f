# SPDX-License-Identifier: MIT
"""The two kinds of SVG chart: ratios on a logarithmic scale, and curves over time."""

import html
import math
from collections.abc import Sequence

OURS = "#d7191c"
COLOURS = ["#555555", "#0072b2", "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#7b3294", "#8c6d31"]
GRID = "#dddddd"
ROW = 17
PANEL = 330
MARGIN = 45
LOWEST_RATIO, DOUBLINGS = 1 / 8, 7


def palette(names: Sequence[str]) -> dict[str, str]:
    others = [name for name in names if name != "karena"]
    return {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(others)} | {"karena": OURS}


def document(width: float, height: float, parts: list[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="DejaVu Sans, Verdana, sans-serif" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    style = f'text-anchor="{anchor}"' + (' font-weight="bold"' if bold else "")
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" {style}>{html.escape(words)}</text>'


def line(points: Sequence[tuple[float, float]], colour: str, width: float = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
        'stroke-linejoin="round"/>'
    )


def dot(x: float, y: float, colour: str) -> str:
    size = 'r="5"' if colour == OURS else 'r="3.5" fill-opacity="0.8"'
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" {size} fill="{colour}"/>'


def ratio_panel(
    left: float, top: float, rows: list[dict[str, float]], colours: dict[str, str]
) -> list[str]:
    def x_of(ratio: float) -> float:
        return left + PANEL * min(max(math.log2(ratio / LOWEST_RATIO) / DOUBLINGS, 0), 1)

    parts = []
    for ratio in (LOWEST_RATIO * 2**i for i in range(DOUBLINGS + 1)):
        ends = [(x_of(ratio), top - ROW / 2), (x_of(ratio), top + ROW * (len(rows) - 0.5))]
        label = f"{ratio:g}" if ratio >= 1 else f"1/{1 / ratio:g}"
        label = {LOWEST_RATIO: "≤", LOWEST_RATIO * 2**DOUBLINGS: "≥"}.get(ratio, "") + label
        parts += [line(ends, "black" if ratio == 1 else GRID)]
        parts += [text(x_of(ratio), top - ROW, label, "middle")]
    for i, row in enumerate(rows):
        y = top + i * ROW
        parts += [line([(left, y), (left + PANEL, y)], GRID, 0.5)]
        parts += [dot(x_of(row[name]), y, colours[name]) for name in colours if name in row]
    return parts


def ratio_chart(panels: dict[str, dict[str, dict[str, float]]]) -> str:
    """Panels of the same cases side by side. A ratio beyond the scale is drawn at its end."""
    first = next(iter(panels.values()))
    names = list(dict.fromkeys(name for row in first.values() for name in row))
    colours = palette(names)
    left, top = 180, 85
    parts = [text(left - 12, top + i * ROW, case, "end") for i, case in enumerate(first)]
    x = MARGIN
    for name in names:
        parts += [dot(x, 18, colours[name]), text(x + 10, 18, name)]
        x += 35 + 7 * len(name)
    for i, (title, ratios) in enumerate(panels.items()):
        panel_left = left + i * (PANEL + MARGIN)
        parts += [text(panel_left + PANEL / 2, top - 2.3 * ROW, title, "middle", bold=True)]
        parts += ratio_panel(panel_left, top, list(ratios.values()), colours)
    width = max(x, left + len(panels) * (PANEL + MARGIN))
    return document(width, top + len(first) * ROW + 10, parts)


def time_chart(title: str, curves: dict[str, list[list[float]]]) -> str:
    """Curves of [seconds, MiB]. The legend gives the last value of each."""
    left, top, width, height, step = 65, 45, 620, 300, 100
    end = max(curve[-1][0] for curve in curves.values())
    ceiling = math.ceil(max(y for curve in curves.values() for _, y in curve) / step) * step
    colours = palette(list(curves))

    def point(seconds: float, mib: float) -> tuple[float, float]:
        return left + width * seconds / end, top + height * (1 - mib / ceiling)

    parts = [text(left, 18, title, bold=True)]
    for mib in range(0, ceiling + 1, step):
        parts += [line([point(0, mib), point(end, mib)], GRID)]
        parts += [text(left - 6, point(0, mib)[1], f"{mib} MiB", "end")]
    for seconds in range(0, int(end) + 1, 2):
        parts += [text(point(seconds, 0)[0], top + height + 14, f"{seconds} s", "middle")]
    for name in (name for name in colours if name in curves):
        points = [point(seconds, mib) for seconds, mib in curves[name]]
        parts += [line(points, colours[name], 3 if name == "karena" else 1.5)]
    x = left + width + 20
    parts += [text(x + 165, top, "at the end", "end")]
    for i, name in enumerate(sorted(curves, key=lambda name: -curves[name][-1][1])):
        y, ours = top + 22 * (i + 1), name == "karena"
        parts += [line([(x, y), (x + 18, y)], colours[name], 3), text(x + 24, y, name, bold=ours)]
        parts += [text(x + 165, y, f"{curves[name][-1][1]:.0f} MiB", "end", ours)]
    return document(x + 175, top + height + 30, parts)
