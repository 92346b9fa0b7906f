# SPDX-License-Identifier: MIT
"""What a section yields: tables, as text or Markdown, and charts."""

import dataclasses
import itertools


@dataclasses.dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # these are aligned left, and the figures after them right
    ends_with_text: bool = False  # whether the last column is aligned left too
    is_detail: bool = False  # omitted from the results page

    def add_column(self, title: str, cells: list[str]) -> None:
        """Rows beyond `cells` get an empty cell. A column that has no value is not added."""
        if any(cell not in ("", "-") for cell in cells):
            self.header.append(title)
            for row, cell in zip(self.rows, itertools.chain(cells, itertools.repeat(""))):
                row.append(cell)

    def _is_text(self, column: int) -> bool:
        is_last = column == len(self.header) - 1
        return column < self.text_columns or (self.ends_with_text and is_last)

    def _aligned(self) -> list[list[str]]:
        lines = [[cell.replace("`", "") for cell in line] for line in [self.header, *self.rows]]
        widths = [max(len(line[i]) for line in lines) for i in range(len(self.header))]
        return [
            [
                cell.ljust(width) if self._is_text(i) else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(line, widths))
            ]
            for line in lines
        ]

    def text(self) -> str:
        return "\n".join([self.title, *("  ".join(line).rstrip() for line in self._aligned())])

    def markdown(self) -> str:
        rule = ["---" if self._is_text(i) else "--:" for i in range(len(self.header))]
        return "\n".join(f"| {' | '.join(line)} |" for line in [self.header, rule, *self.rows])


@dataclasses.dataclass
class Chart:
    title: str
    file_name: str
    svg: str
    is_detail: bool = False  # omitted from the results page


def figure(value: float) -> str:
    """About three significant digits, and never an exponent."""
    return f"{value:.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
