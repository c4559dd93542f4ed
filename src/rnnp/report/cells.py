"""A table before it has a format."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Number:
    value: float
    ci95: float | None = None
    style: str = ".2f"
    significant: bool = False
    floor: float | None = None  # Smaller values read as "below this".

    def __str__(self) -> str:
        if self.floor is not None and self.value < self.floor:
            return f"< {self.floor:{self.style}}"
        interval = "" if self.ci95 is None else f" ± {self.ci95:.2f}"
        return f"{self.value:{self.style}}{interval}{'*' if self.significant else ''}"


Cell = str | Number


@dataclass
class Table:
    """Columns of labels, then columns of numbers. A cell with nothing to show is ""."""

    name: str
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int  # How many columns hold labels.
    blocks: int = 0  # How many of those, from the left, divide the rows into blocks.
    heading: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def in_blocks(self) -> list[list[list[str]]]:
        """The rows as text, by block. A block's own labels stand in its first row only."""
        blocks: list[list[list[str]]] = []
        for index, row in enumerate(self.rows):
            cells = list(map(str, row))
            if index and row[: self.blocks] == self.rows[index - 1][: self.blocks]:
                blocks[-1].append([""] * self.blocks + cells[self.blocks :])
            else:
                blocks.append([cells])
        return blocks

    def records(self) -> list[list[Any]]:
        """The header and the rows as plain values, each interval in a column of its own."""
        columns: list[list[Any]] = []
        for index, name in enumerate(self.header):
            cells = [row[index] for row in self.rows]
            if index < self.labels:
                columns.append([name, *cells])
                continue
            numbers = [cell if isinstance(cell, Number) else None for cell in cells]
            columns.append([name, *(number and number.value for number in numbers)])
            intervals = [number and number.ci95 for number in numbers]
            if any(interval is not None for interval in intervals):
                columns.append([f"{name} ci95", *intervals])
        return [list(row) for row in zip(*columns, strict=True)]
