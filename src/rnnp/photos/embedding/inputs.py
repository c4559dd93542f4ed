"""The forms in which a program may hand over photos."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from rnnp.errors import InputError
from rnnp.images import decoding
from rnnp.images.decoding import UnreadablePhotoError, is_photo, read_image, read_photo, unread_file
from rnnp.images.tones import Scales
from rnnp.labels.table import PATH_COLUMNS
from rnnp.util.arguments import StrPath
from rnnp.util.fingerprint import fingerprint

Photo = Path | bytes | Image.Image | np.ndarray
"""A file, a file's content, an image, or its pixels."""

Photos = StrPath | Photo | Iterable[StrPath | Photo]

Settled = Path | bytes | np.ndarray
"""A photo in a form that any thread may read."""

ARRAY = "uint8, [height, width, 3] in RGB order, [height, width, 4] or [height, width]"
LARGE = 30_000_000  # Eight photos under this many pixels take less memory than the largest.

_decoding_a_large_photo = Lock()


def as_photos(given: Photos) -> list[Photo]:
    """Return one photo or many as a list. An array with four axes holds many.

    From a DataFrame's or a data set's rows, or from (photo, label) pairs, it takes the photos.
    """
    given = rows_of(given)
    is_one = isinstance(given, str | bytes | bytearray | memoryview) or (
        hasattr(given, "read") or (getattr(given, "ndim", 4) < 4 and _is_numeric(given))
    )
    return list(map(as_photo, given if isinstance(given, Iterable) and not is_one else [given]))


def rows_of(given: Any) -> Any:
    """Turn a DataFrame or a torch data set into its rows. Anything else stays as it is."""
    if hasattr(given, "columns") and hasattr(given, "to_dict"):
        return given.to_dict("records")
    return (
        iter(given) if hasattr(given, "__getitem__") and not isinstance(given, Iterable) else given
    )


def photo_column(row: Mapping[Any, Any], name: str | None = None) -> Any:
    """Return the key of the cell that holds the row's photo, or its path."""
    keys = {str(key).strip().lower(): key for key in row}
    for known in [name.strip().lower()] if name else ("img", *PATH_COLUMNS):
        if known in keys:
            return keys[known]
    raise InputError(
        f"The rows have no column named {name or 'path or image'}: rename the one with the photos."
    )


def _is_numeric(array: object) -> bool:
    """Tell whether the array holds numbers, and so is not a column of paths."""
    return getattr(getattr(array, "dtype", None), "kind", "f") in "biuf"


def as_photo(given: Any) -> Photo:
    """Take the photo out of a pair or a row, and refuse what is not a photo."""
    if isinstance(given, tuple) and len(given) == 2:
        return as_photo(given[0])
    if isinstance(given, Mapping):  # An image that Hugging Face has not decoded has `bytes`.
        return as_photo(given.get("bytes") or given[photo_column(given)])
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if isinstance(given, Image.Image):
        return given
    if not isinstance(given, np.ndarray):
        raise InputError(
            f"A {type(given).__name__} is not a photo: give a path, a file's bytes, a PIL image, "
            f"or a NumPy array of {ARRAY}."
        )
    if given.dtype != np.uint8 or given.ndim < 2 or given.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"An array of {given.dtype}, {list(given.shape)}, is not a photo: give {ARRAY}."
        )
    return given


def settled(photo: Photo, scales: Scales | None) -> Settled:
    """Turn a PIL image into its pixels, or into its file's content if it was never decoded."""
    if isinstance(photo, Image.Image):
        return unread_file(photo) or np.asarray(read_image(photo, scales))
    return photo


def digest_of(photo: Settled) -> str:
    """Hash the photo's content. A file and its bytes get the same hash."""
    if isinstance(photo, np.ndarray):
        return fingerprint(photo)
    if isinstance(photo, bytes):
        return hashlib.sha256(photo).hexdigest()[:32]
    if not photo.is_file():
        raise UnreadablePhotoError("not a file")
    if not is_photo(photo):
        read_photo(photo, 1)  # Fails at once for a video, which would be slow to hash.
    with photo.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def decode(photo: Settled, at_least: int, scales: Scales | None) -> Image.Image:
    """Read the photo, as `read_photo` does."""
    if isinstance(photo, np.ndarray):
        return read_image(Image.fromarray(photo))
    return read_photo(photo, at_least, scales)


def room_to_decode(photo: Settled, at_least: int) -> AbstractContextManager:
    """Return a context to decode the photo in, which admits one large photo at a time."""
    if isinstance(photo, np.ndarray):
        pixels = photo.shape[0] * photo.shape[1]
    else:
        pixels = decoding.decoded_pixels(photo, at_least)
    return _decoding_a_large_photo if pixels > LARGE else nullcontext()
