"""The steps from a data set's files to its image store. Each does more work than the last.

`Found` says that a split is there. Its `Source` has a stamp by which a cached store is found.
Only if there is none is the `Listing` loaded, and each of its images read.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from PIL import Image

from rnnp.errors import InputError, some
from rnnp.images.decoding import read_photo
from rnnp.util.fingerprint import fingerprint, stamp_files


@dataclass(frozen=True)
class Listing:
    """One split's images, a row each. The classes may be mixed: the store groups them."""

    classes: Sequence[str]  # Each image's class.
    read: Callable[[int], Image.Image]  # Called once for each row, in order.
    name: Callable[[int], str] = "image {}".format  # What a message calls the image in a row.


@dataclass(frozen=True)
class Source:
    """A way to load one split. Making it is cheap, while `load` may read gigabytes."""

    stamp: str  # Changes whenever the images or their classes do.
    load: Callable[[], Listing]
    # (class, file) pairs in the listing's order, if each image has a file.
    entries: Callable[[], Iterable[tuple[str, Path]]] | None = None


@dataclass(frozen=True)
class Found:
    """A split whose layout was recognised. None of its images has been looked at yet."""

    source: Callable[[], Source]
    notes: Sequence[str] = ()  # Remarks that every result on this split carries.


@dataclass(frozen=True)
class Files:
    """One split in a layout that has a file for each image."""

    where: Path  # The folder or the table that messages name.
    # (class, file) pairs. They are listed anew at each use, so that no run keeps them in memory.
    entries: Callable[[], Iterable[tuple[str, Path]]]
    grouping: object  # A plain value that changes if the same files get other classes.
    notes: Sequence[str] = ()

    def source(self) -> Source:
        try:
            stamp = stamp_files(path for _, path in self.entries())
        except OSError:
            # A random stamp matches no cached store, so the files load, and the bad one is named.
            stamp = uuid.uuid4().hex
        return Source(fingerprint(stamp, self.grouping), self._load, self.entries)

    def _load(self) -> Listing:
        classes, paths = [], []
        for name, path in self.entries():
            classes.append(name)
            paths.append(str(path))
        return Listing(classes, lambda row: read_photo(Path(paths[row])), paths.__getitem__)


def as_folder(path: object) -> Path:
    """Make `data.path` an absolute path. Hydra passes a name such as `2024` as a number."""
    return Path(str(path)).expanduser().resolve()


def require_disjoint(members: Mapping[str, set[str]], where: Path | str, remedy: str) -> None:
    """Raise `InputError` if two splits share a member. `members` has their classes or files."""
    for first, second in combinations(members, 2):
        if shared := members[first] & members[second]:
            raise InputError(
                f"The {first} and {second} splits of {where} overlap in {some(shared)}: {remedy}."
            )
