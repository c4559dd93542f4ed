"""How a table spells its photos' paths, and finding them again after a move."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from rnnp.errors import InputError
from rnnp.images.decoding import is_photo
from rnnp.util.console import printable, say

SAMPLE = 200  # How many rows' photos are looked for, to tell which folder holds them.
# Label Studio writes its server's addresses, with a random code before each upload's name.
SERVED = re.compile(r".*/data/local-files/\?d=(.*)")
UPLOADED = re.compile(r"(?:.*/)?data/upload/(?:\d+/)?[0-9a-f]{8}-([^/]*)")
# This is how `write_table` spells a byte of a file's name that is not UTF-8.
ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


def _by_spelling(folder: Path) -> dict[str, list[Path]]:
    """List a folder's entries under every name that a table may give them."""
    listing = defaultdict(list)
    if os.path.isdir(folder) and os.access(folder, os.R_OK):  # noqa: PTH112 (it never raises)
        for path in sorted(folder.iterdir()):
            for name in {*map(_folded, _other_names(path))}:
                listing[name].append(path)
    return listing


def _other_names(path: Path) -> list[str]:
    """Return the names that a table may use for this file or folder."""
    in_a_browser = re.sub("[\udc80-\udcff]", "\ufffd", path.name)  # Bytes that are not UTF-8.
    if not is_photo(path):
        return [path.name, in_a_browser]
    uploaded = re.sub(r"[^-\w.]", "", _folded(path.name).strip().replace(" ", "_"))  # Label Studio.
    return [path.name, in_a_browser, path.stem, uploaded]


def _folded(name: str) -> str:
    """Drop the differences of case and of accents' encoding that Windows or macOS ignore."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class PhotoFinder:
    """Turns the cells of a table's column of paths into the paths of files."""

    folder: Path  # Where the paths start.
    listing: Callable[[Path], dict[str, list[Path]]]  # `_by_spelling`, cached for one table.
    stale: tuple[str, ...] = ()  # These leading folders are left out of any path that has them.

    @classmethod
    def of(cls, table: Path, cells: Sequence[str], root: Path | None) -> Self:
        """Work out where a table's photos lie, from a sample of its paths.

        The paths are read as they stand, unless that finds no photo, or `root` holds them. Then
        leading folders are left out, but only those that most paths share, so that two photos
        never become one.
        """
        if root is not None and not root.is_dir():
            raise InputError(f"There is no folder at {root}: give --root the folder of the photos.")
        sample = cells[:: len(cells) // SAMPLE + 1]
        as_typed = cls(table.resolve().parent, cache(_by_spelling))
        if not sample or (root is None and as_typed._found(sample)):
            return as_typed
        folders = [_parts(cell)[:-1] for cell in sample]
        starts = Counter(tuple(each[:n]) for each in folders for n in range(len(each) + 1))
        folder = root.resolve() if root else as_typed.folder
        shared = [start for start, rows in starts.items() if 2 * rows > len(sample)]
        finders = (replace(as_typed, folder=folder, stale=start) for start in shared)
        best = max(finders, key=lambda finder: finder._found_inside(sample))
        if best._found_inside(sample) > (0 if root else len(sample) / 2):
            if root is None:
                stale = "/".join(best.stale)
                say(printable(f"The photos of {table} are not in {stale}/: using {folder}"))
            return best
        if root is not None and not as_typed._found(sample):
            raise InputError(
                f"{root} holds none of the photos that {table} lists, such as {cells[0]}: "
                f"give --root your copy of {'/'.join(shared[-1]) or 'their folder'}."
            )
        return as_typed

    def locate(self, cell: str) -> Path:
        """Return the cell's path. If that is missing, try how other systems and tools spell it."""
        path, parts = self.folder / cell, _parts(cell)
        stale = len(self.stale) if self._starts_stale(cell) else 0
        if stale or not os.path.lexists(path):
            path = self.folder / os.path.expanduser("/".join(parts[stale:]))  # noqa: PTH111
            if (upload := UPLOADED.fullmatch(unquote(cell))) and not os.path.lexists(path):
                path = path.with_name(upload[1])
            path = self._respelled(path)
        return absolute(path)

    def _respelled(self, path: Path) -> Path:
        """Return the one existing file that `path` can mean, or `path` itself if there is none."""
        if os.path.lexists(path) or path == path.parent:
            return path
        folder = self._respelled(path.parent)
        if os.path.lexists(folder / path.name):
            return folder / path.name
        matches = self.listing(folder).get(_folded(path.name), [path])
        if len(matches) > 1:
            raise InputError(
                f"{path} could be {matches[0].name} or {matches[1].name}: "
                "give its whole name in the table."
            )
        return matches[0]

    def _starts_stale(self, cell: str) -> bool:
        return tuple(_parts(cell)[: len(self.stale)]) == self.stale

    def _found(self, cells: Sequence[str]) -> int:
        return sum(os.path.isfile(self.locate(cell)) for cell in cells)  # noqa: PTH113

    def _found_inside(self, cells: Sequence[str]) -> int:
        """Count the cells that lead to a file inside `folder`."""
        moved = filter(self._starts_stale, cells)
        return self._found([cell for cell in moved if self.stale or not Path(cell).is_absolute()])


def _parts(cell: str) -> list[str]:
    cell = ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), cell.strip())
    served = SERVED.fullmatch(cell)
    return re.split(r"[/\\]", unquote(served[1]) if served else cell)


def absolute(path: Path) -> Path:
    """Resolve `..` and linked folders. A photo that is itself a link keeps its own name."""
    return Path(os.path.realpath(path.parent), path.name)


def speller(table: Path) -> Callable[[Path], str]:
    """Return a function that spells a photo's path in `table`, so `read_labels` finds it again."""
    home = table.resolve().parent
    is_stream = table.exists() and not table.is_file()  # A pipe or a device lies in no folder.

    @cache
    def way_to(folder: Path) -> Path:
        folder = Path(os.path.realpath(folder))
        is_relative = folder.drive == home.drive and not is_stream
        return Path(os.path.relpath(folder, home)) if is_relative else folder

    return lambda photo: (way_to(photo.parent) / photo.name).as_posix()
