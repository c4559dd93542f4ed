"""One split of a data set, before its images are decoded into a store."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path

from PIL import Image

from rnnp.errors import InputError, some
from rnnp.images.decoding import read_photo
from rnnp.util.fingerprint import fingerprint, stamp_files

Entries = Callable[[], Iterable[tuple[str, Path]]]
"""A function that lists (class, file) pairs anew at each call, so they need not stay in memory."""


@dataclass(frozen=True)
class Listing:
    """One split's images, in numbered rows. The store sorts them by class, so any order will do."""

    classes: Sequence[str]  # Each image's class.
    read: Callable[[int], Image.Image]  # The store calls it once for each row, in order.
    name: Callable[[int], str] = "image {}".format  # What a message calls the image in a row.


@dataclass(frozen=True)
class Source:
    """A split that has been found. `load` may read gigabytes, so it runs only on a cache miss."""

    stamp: Callable[[], str]  # Gives a hash that changes whenever the images or their classes do.
    load: Callable[[], Listing]
    entries: Entries | None = None  # The images' files, if they have any, in the listing's order.
    where: Path = Path()  # The folder or the file that messages name.
    notes: Sequence[str] = ()  # Remarks that every result on this split carries.


def of_files(where: Path, entries: Entries, grouping: object, notes: Sequence[str] = ()) -> Source:
    """Make a `Source` of image files. `grouping` is hashed, and must change if their classes do."""

    @cache
    def stamp() -> str:
        try:
            return fingerprint(stamp_files(path for _, path in entries()), grouping)
        except OSError:
            return uuid.uuid4().hex  # Force a cache miss, so that loading reports the bad file.

    def load() -> Listing:
        classes, paths = [], []
        for name, path in entries():
            classes.append(name)
            paths.append(str(path))
        return Listing(classes, lambda row: read_photo(Path(paths[row])), paths.__getitem__)

    return Source(stamp, load, entries, where, notes)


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
