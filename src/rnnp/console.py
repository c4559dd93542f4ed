"""Notes and progress bars. They go to standard error, so that results can be piped."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@contextmanager
def silenced(start: str) -> Iterator[None]:
    """Drop the notes that a library writes with this start."""
    stream, write = sys.stderr, sys.stderr.write
    vars(stream)["write"] = lambda text: 0 if text.startswith(start) else write(text)
    try:
        yield
    finally:
        vars(stream)["write"] = write


def progress(
    title: str, items: Iterable | None = None, total: int | None = None, unit: str = "it"
) -> tqdm:
    """A bar that appears only if the work is long, and seldom redraws in a log file."""
    interval = 1 if sys.stderr.isatty() else 10
    return tqdm(
        items,
        desc=title,
        total=total,
        unit=unit,
        leave=False,
        delay=interval,
        mininterval=interval,
    )
