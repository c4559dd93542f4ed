"""How a table spells its photos' paths, and finding them again after a move."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from rnnp.errors import InputError
from rnnp.images.decoding import is_photo
from rnnp.util.console import printable, say

SAMPLE = 200  # How many rows' photos are looked for, to tell which folder holds them.
# Label Studio gives its server's addresses. It puts a random code before an upload's name.
SERVED = re.compile(r".*/data/local-files/\?d=(.*)")
UPLOADED = re.compile(r"(?:.*/)?data/upload/(?:\d+/)?[0-9a-f]{8}-([^/]*)")
# How `write_table` spells a byte of a file's name that is not UTF-8.
ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


class Spellings:
    """Finds a file by another spelling of its name. Each folder is listed once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def find(self, path: Path) -> Path:
        """The one file that `path` can mean. If there is none, it comes back as it is."""
        if os.path.lexists(path) or path == path.parent:
            return path
        folder = self.find(path.parent)
        if os.path.lexists(folder / path.name):
            return folder / path.name
        matches = self._listing(folder).get(_folded(path.name), [path])
        if len(matches) > 1:
            raise InputError(
                f"{path} could be {matches[0].name} or {matches[1].name}: "
                "give its whole name in the table."
            )
        return matches[0]

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._folders:
            listing = self._folders.setdefault(folder, {})
            is_open = os.path.isdir(folder) and os.access(folder, os.R_OK)  # noqa: PTH112
            for path in sorted(folder.iterdir()) if is_open else ():
                for name in {*map(_folded, _other_names(path))}:
                    listing.setdefault(name, []).append(path)
        return self._folders[folder]


def _other_names(path: Path) -> list[str]:
    """What a table may call this file or folder."""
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
    stale: tuple[str, ...] = ()  # The folders to leave out, in the paths that start with them.
    spellings: Spellings = field(default_factory=Spellings)

    @classmethod
    def of(cls, table: Path, cells: Sequence[str], root: Path | None) -> Self:
        """Work out where a table's photos lie, from a sample of its paths.

        The paths are read as they stand, unless that finds no photo, or `root` holds them. Then
        leading folders are left out, but only those that most paths share, so that two photos
        never become one.
        """
        if root is not None and not root.is_dir():
            raise InputError(f"There is no folder at {root}: give --root the folder of the photos.")
        sample, as_typed = cells[:: len(cells) // SAMPLE + 1], cls(table.resolve().parent)
        if not sample or (root is None and as_typed._found(sample)):
            return as_typed
        folders = [_parts(cell)[:-1] for cell in sample]
        starts = Counter(tuple(each[:n]) for each in folders for n in range(len(each) + 1))
        folder = root.resolve() if root else as_typed.folder
        shared = [
            cls(folder, start, as_typed.spellings)
            for start, rows in starts.items()
            if 2 * rows > len(sample)
        ]
        best = max(shared, key=lambda finder: finder._found(sample, moved=True))
        if best._found(sample, moved=True) > (0 if root else len(sample) / 2):
            if root is None:
                stale = "/".join(best.stale)
                say(printable(f"The photos of {table} are not in {stale}/: using {folder}"))
            return best
        if root is not None and not as_typed._found(sample):
            raise InputError(
                f"{root} holds none of the photos that {table} lists, such as {cells[0]}: "
                f"give --root your copy of {'/'.join(shared[-1].stale) or 'their folder'}."
            )
        return as_typed

    def locate(self, cell: str) -> Path:
        """The path as typed, unless it is only there as another system or tool would spell it."""
        path, parts = self.folder / cell, _parts(cell)
        stale = len(self.stale) if tuple(parts[: len(self.stale)]) == self.stale else 0
        if stale or not os.path.lexists(path):
            path = self.folder / os.path.expanduser("/".join(parts[stale:]))  # noqa: PTH111
            if (upload := UPLOADED.fullmatch(unquote(cell))) and not os.path.lexists(path):
                path = path.with_name(upload[1])
            path = self.spellings.find(path)
        return absolute(path)

    def _found(self, cells: Sequence[str], moved: bool = False) -> int:
        """How many of the cells lead to a file. With `moved`, only those inside `folder` count."""
        if moved:
            is_stale = (tuple(_parts(cell)[: len(self.stale)]) == self.stale for cell in cells)
            cells = [
                c for c in compress(cells, is_stale) if self.stale or not Path(c).is_absolute()
            ]
        return sum(os.path.isfile(self.locate(cell)) for cell in cells)  # noqa: PTH113


def _parts(cell: str) -> list[str]:
    cell = ESCAPED_BYTE.sub(lambda byte: chr(int(byte[1], 16)), cell.strip())
    served = SERVED.fullmatch(cell)
    return re.split(r"[/\\]", unquote(served[1]) if served else cell)


def absolute(path: Path) -> Path:
    """The path without `..` or linked folders. A photo that is a link keeps its own name."""
    return Path(os.path.realpath(path.parent), path.name)


def speller(table: Path) -> Callable[[Path], str]:
    """A function that spells a photo's path for `table`, so that `read_labels` finds it again."""
    home = table.resolve().parent
    is_stream = table.exists() and not table.is_file()  # Such as a pipe, which is in no folder.

    @cache
    def way_to(folder: Path) -> Path:
        folder = Path(os.path.realpath(folder))
        is_relative = folder.drive == home.drive and not is_stream
        return Path(os.path.relpath(folder, home)) if is_relative else folder

    return lambda photo: (way_to(photo.parent) / photo.name).as_posix()
