"""The tables, figures and text of a report, before they become HTML, Markdown or LaTeX."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any

# These widths are in characters, on a printed A4 page. Longer names and headers wrap.
PAGE_WIDTH, NAME_WIDTH, HEADER_WIDTH, COLUMN_GAP = 116, 36, 12, 2


@dataclass(frozen=True)
class Number:
    """A value in a table, with its spreads and how to show it."""

    value: float
    ci95: float | None = None  # The half-width of its 95% interval over episodes.
    sd: float | None = None  # Its standard deviation over training seeds.
    style: str = ".2f"
    significant: bool = False
    mark: str = ""  # "best" in its column, "tied" if no test puts it behind the best, or "".
    floor: float | None = None  # A smaller value is shown as `< floor`.

    @property
    def figure(self) -> str:
        if self.floor is not None and self.value < self.floor:
            return f"< {self.floor:{self.style}}"
        return f"{self.value:{self.style}}"

    @property
    def spread(self) -> str:
        style = self.style.lstrip("+")
        interval = "" if self.ci95 is None else f" ± {self.ci95:{style}}"
        return interval + ("" if self.sd is None else f" (sd {self.sd:{style}})")

    def __str__(self) -> str:
        return f"{self.figure}{self.spread}{'*' if self.significant else ''}"


Cell = str | Number  # An empty cell is "".


@dataclass(frozen=True)
class Row:
    """A table's row. A page shows its `name` under the heading `block`. CSV has its `labels`."""

    block: str
    name: str
    labels: list[str]
    cells: list[Cell]


@dataclass
class Table:
    name: str
    title: str
    keys: list[str]  # The headers of each row's `labels`.
    columns: list[str]  # The headers of its `cells`.
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    subject: str = "tester"  # The header of its `name`.

    @property
    def is_prose(self) -> bool:
        return not any(isinstance(cell, Number) for row in self.rows for cell in row.cells)

    @property
    def name_width(self) -> int:
        return max(len(self.subject), *(len(row.name) for row in self.rows))

    @property
    def widths(self) -> list[int]:
        return [
            max(min(len(column), HEADER_WIDTH), *(len(str(row.cells[index])) for row in self.rows))
            for index, column in enumerate(self.columns)
        ]

    def blocks(self) -> list[tuple[str, list[Row]]]:
        groups = itertools.groupby(self.rows, lambda row: row.block)
        return [(block, list(rows)) for block, rows in groups]

    def parts(self) -> list["Table"]:
        """Split the columns evenly among tables that each fit a page. A table of text wraps."""
        if self.is_prose:
            return [self]
        room = PAGE_WIDTH - min(self.name_width, NAME_WIDTH)
        count = math.ceil(len(self.columns) / max(1, room // (max(self.widths) + COLUMN_GAP)))
        size = math.ceil(len(self.columns) / count)
        spans = [slice(start, start + size) for start in range(0, len(self.columns), size)]
        return [
            replace(
                self,
                title=self.title + (", continued" if span.start else ""),
                columns=self.columns[span],
                rows=[replace(row, cells=row.cells[span]) for row in self.rows],
                notes=self.notes if span is spans[-1] else [],
            )
            for span in spans
        ]

    def side_by_side(self) -> "Table":
        """Turn each block, such as a backbone's, into a column, and each column into a block."""
        blocks = [block for block, _ in self.blocks()]
        found = {(row.block, row.name): row.cells for row in self.rows}
        rows = []
        for index, column in enumerate(self.columns):
            heading = column if len(self.columns) > 1 else ""
            for name in dict.fromkeys(row.name for row in self.rows):
                cells = [found[own, name][index] if (own, name) in found else "" for own in blocks]
                rows += [Row(heading, name, [heading, name], cells)] if any(cells) else []
        name, title = f"{self.name}_side_by_side", f"{self.title}, side by side"
        return Table(name, title, ["condition", "method"], blocks, rows, [*self.notes])

    def records(self) -> list[list[Any]]:
        """Return the header and the rows as plain values, with columns for each `ci95` and `sd`."""
        header, rows = [*self.keys], [list[Any](row.labels) for row in self.rows]
        for index, column in enumerate(self.columns):
            cells = [row.cells[index] for row in self.rows]
            for part, name in ("value", column), ("ci95", f"{column} ci95"), ("sd", f"{column} sd"):
                values = [getattr(cell, part, None) for cell in cells]
                if part == "value" or any(value is not None for value in values):
                    header.append(name)
                    for row, value, cell in zip(rows, values, cells, strict=True):
                        row.append(cell if self.is_prose else value)
        return [header, *rows]


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float  # The picture's printed width.


@dataclass(frozen=True)
class Prose:
    title: str
    lines: list[str]


@dataclass(frozen=True)
class Section:
    title: str
    verdicts: list[str]
    body: list[Prose | Table | Picture]
