"""Notes, progress bars and tables. Only tables go to standard output, so they can be piped."""

import re
import shlex
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from tqdm import tqdm

RULED = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@cache
def say_once(message: str) -> None:
    """Say a message only the first time, such as one that every job of a sweep would repeat."""
    say(message)


def quoted(path: str, pattern: str = "", platform: str = sys.platform) -> str:
    """Quote a path for this system's shells, and append a `pattern` whose wildcards expand."""
    if platform != "win32":
        return shlex.quote(path) + pattern
    # cmd and PowerShell share only double quotes. There the program expands wildcards, as W&B does.
    word = (path.replace("[", "[[]") if pattern else path) + pattern.replace("/", "\\")
    return word if re.fullmatch(r"[\w\\:.*-]+", word) else f'"{word}"'


def printable(text: str) -> str:
    """Escape what a terminal would obey or could not show, which a file's name may hold."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


@contextmanager
def silenced(start: str) -> Iterator[None]:
    """Within this block, drop whatever is written to standard error and begins with `start`."""
    stream, write = sys.stderr, sys.stderr.write
    vars(stream)["write"] = lambda text: 0 if text.startswith(start) else write(text)
    try:
        yield
    finally:
        vars(stream)["write"] = write


def progress(
    title: str, items: Iterable | None = None, total: int | None = None, unit: str = "it"
) -> tqdm:
    """Make a bar that appears only if the work is long, and seldom redraws in a log file."""
    wait = 1 if sys.stderr.isatty() else 10
    return tqdm(items, title, total, leave=False, unit=unit, delay=wait, mininterval=wait)


def table_lines(
    header: Sequence[str], rows: Iterable[Iterable[RenderableType]], labels: int
) -> list[str]:
    """Lay out a table without cutting any cell. All but the first `labels` columns align right."""
    columns = (Column(n, justify="left" if i < labels else "right") for i, n in enumerate(header))
    table = Table(*columns, box=RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*row)
    console = Console(width=2**16, markup=False, emoji=False, highlight=False)
    return [
        "".join(part.text for part in line).rstrip()
        for line in console.render_lines(table, pad=False)
    ]
