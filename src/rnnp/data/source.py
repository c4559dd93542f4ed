"""What a layout of files gives the image store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from rnnp.fingerprint import fingerprint, stamp_files
from rnnp.photo import read_photo

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Listing:
    """One split's images, in any order."""

    classes: Sequence[str]  # Each image's class.
    read: Callable[[int], Image.Image]
    name: Callable[[int], str] = "image {}".format


@dataclass(frozen=True)
class Source:
    """One split in one layout. Making it is cheap; `load` may read gigabytes."""

    stamp: str  # Changes whenever the images or their classes do.
    load: Callable[[], Listing]


def files_source(paths: Sequence[Path], classes: Sequence[str]) -> Source:
    """A source with a file per image."""
    listing = Listing(classes, lambda row: read_photo(paths[row]), lambda row: str(paths[row]))
    return Source(fingerprint(stamp_files(paths), list(classes)), lambda: listing)
