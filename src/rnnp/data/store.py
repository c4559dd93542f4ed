"""Images decoded once into a memory-mapped array."""

import hashlib
import json
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from rnnp.data.listing import Listing, Source
from rnnp.errors import InputError
from rnnp.images.decoding import UnreadablePhotoError, read_photo, read_span
from rnnp.images.tones import Scales, Span, common_scales
from rnnp.nets.backbone import Geometry
from rnnp.util.console import progress
from rnnp.util.files import atomic_write, build_once, cache_folder, write_bytes, write_json
from rnnp.util.fingerprint import fingerprint, fingerprint_all

VERSION = 3  # Part of the cache key: raise it when decoding changes.
SPOT_CHECKS = 512  # Opening a store verifies this many images, and reading one verifies it too.
MARKS_PER_CLASS = 8


@dataclass(frozen=True)
class ImageStore:
    """One split's images, sorted by class name."""

    path: Path
    size: int
    counts: dict[str, int]  # The number of images in each class.
    fingerprint: str  # A hash of the pixels and their classes, the same in every layout.
    marks: dict[str, list[str]]  # Hashes that recognise each class in other data: see `add_mark`.
    notes: tuple[str, ...] = ()  # Remarks that every result on this split carries.

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.counts)

    @property
    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), list(self.counts.values()))

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __getitem__(self, rows: Tensor) -> Tensor:
        """Return the images, [..., 3, size, size] uint8, for row numbers of shape [...]."""
        numbers = rows.cpu().numpy()
        pixels = self._pixels[numbers]
        if not self._match(numbers, pixels):
            self.path.with_suffix(".json").unlink(missing_ok=True)
            raise InputError(
                f"The cached images in {self.path} were damaged: resume the run, or start it "
                "again, and they are decoded anew."
            )
        return torch.from_numpy(pixels).movedim(-1, -3)

    def seems_whole(self) -> bool:
        rows = np.linspace(0, len(self) - 1, min(len(self), SPOT_CHECKS)).round().astype(int)
        return all(self._match(row, self._pixels[row]) for row in rows)

    def _match(self, rows: np.ndarray, pixels: np.ndarray) -> bool:
        found = [zlib.crc32(image.data) for image in pixels.reshape(-1, self.size**2 * 3)]
        return np.array_equal(found, self._checksums[rows].ravel())

    @cached_property
    def _checksums(self) -> np.ndarray:
        return np.memmap(self.path.with_suffix(".crc32"), "<u4", "r", shape=len(self))

    @cached_property
    def _pixels(self) -> np.ndarray:
        return np.memmap(self.path, np.uint8, "r", shape=(len(self), self.size, self.size, 3))

    def __getstate__(self) -> dict[str, Any]:
        # Pickling the map for another process would copy every image.
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}


def open_store(
    source: Source, geometry: Geometry, other_splits: Callable[[], Iterable[Source]] = tuple
) -> ImageStore:
    """Open the store of a split, and build it first if the cache lacks it.

    If the split has images of more than 8 bits, they share one scale with its `other_splits`.
    """
    spans = _spans(source)
    if spans:
        spans += [span for other in other_splits() for span in _spans(other)]
    scales = common_scales(spans)
    key = fingerprint(VERSION, source.stamp(), asdict(geometry), *([scales] if scales else []))
    index = cache_folder() / "images" / f"{key}.json"
    pixels = index.with_suffix(".uint8")
    if index.exists() and not pixels.exists():  # Someone made room by deleting the large files.
        index.unlink(missing_ok=True)

    def read() -> ImageStore:
        stored = json.loads(index.read_bytes())
        return ImageStore(pixels, geometry.size, notes=tuple(source.notes), **stored)

    def is_whole() -> bool:
        try:
            return read().seems_whole()
        except (FileNotFoundError, ValueError, TypeError):  # Such as a file that is cut short.
            return False

    def build() -> None:
        pixels.unlink(missing_ok=True)  # The disk may have no room for both the old and the new.
        write_json(index, _decode(_listing(source, scales), geometry, pixels))

    build_once(index, build, is_whole)
    return read()


def add_mark(marks: dict[str, list[str]], name: str, image: bytes) -> None:
    """Update the marks of the class `name`: the lowest hashes of its images (a MinHash sketch).

    They don't depend on the images' order, and most stay when images are added or removed.
    """
    own = {*marks.get(name, ()), hashlib.sha256(image).hexdigest()[:16]}
    marks[name] = sorted(own)[:MARKS_PER_CLASS]


def require_space(folder: Path, size: int, remedy: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        needed, left = (tqdm.format_sizeof(amount, "B") for amount in (size, free))
        raise InputError(f"{folder} has {left} free, and needs {needed}: make room, or {remedy}.")


def _spans(source: Source) -> list[Span]:
    """Return the range of values in each image of over 8 bits. This is slow, so it is cached."""
    if (entries := source.entries) is None:
        return []
    path = cache_folder() / "spans" / f"{fingerprint(VERSION, source.stamp())}.json"
    with suppress(OSError, ValueError, TypeError):
        return [Span(*values) for values in json.loads(path.read_bytes())]
    files = progress("Looking at the images' depth", entries(), unit="image")
    spans = [span for _, file in files if file.is_file() and (span := read_span(file))]
    with suppress(OSError):  # A read-only cache is no error, since it may hold the store already.
        write_json(path, spans)
    return spans


def _listing(source: Source, scales: Scales) -> Listing:
    listing = source.load()
    if not (scales and source.entries):
        return listing
    files = [file for _, file in source.entries()]
    return replace(listing, read=lambda row: read_photo(files[row], scales=scales))


def _decode(listing: Listing, geometry: Geometry, path: Path) -> dict[str, Any]:
    """Write the pixels to `path`, one image at a time, and return the store's index."""
    counts = dict(sorted(Counter(listing.classes).items()))
    image_bytes = geometry.size**2 * 3
    require_space(path.parent, len(listing.classes) * image_bytes, "set RNNP_CACHE to another disk")
    # Reading in the listing's order lets a layout stream. Each image goes to its class's next row.
    next_row = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
    checksums, unreadable = np.zeros(len(listing.classes), "<u4"), []
    marks: dict[str, list[str]] = {}
    with atomic_write(path) as file:
        for row, name in enumerate(progress("Decoding images", listing.classes, unit="image")):
            try:
                pixels = geometry.crop(image := listing.read(row))
            except UnreadablePhotoError as reason:
                unreadable.append(f"{listing.name(row)} ({reason})")
                continue
            file.seek(next_row[name] * image_bytes)
            file.write(content := pixels.tobytes())
            checksums[next_row[name]] = zlib.crc32(content)
            add_mark(marks, name, image.tobytes())  # Uncropped, so the image size has no effect.
            next_row[name] += 1
        if unreadable:
            raise InputError(
                f"Replace or remove the unreadable images ({len(unreadable)}): "
                + "; ".join(unreadable)
            )
    write_bytes(path.with_suffix(".crc32"), checksums.tobytes())
    with path.open("rb") as file:
        images = (np.frombuffer(file.read(image_bytes), np.uint8) for _ in listing.classes)
        shaped = (image.reshape(geometry.size, geometry.size, 3) for image in images)
        whole = fingerprint_all(chain([list(counts.values())], shaped))
    return {"counts": counts, "fingerprint": whole, "marks": marks}
