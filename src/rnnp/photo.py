"""Reading a photo as a person sees it, whatever the camera or the editor saved."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

register_heif_opener()

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg"}
    | {".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
# Pillow hands some other formats, such as EPS, to an interpreter.
FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
SYSTEM_NAMES = frozenset(
    {"__macosx", "@eadir", "$recycle.bin", "lost+found", "system volume information"}
    | {"desktop.ini", "thumbs.db"}
)
MAX_PIXELS = 250_000_000  # Above a 200-megapixel phone's.
MAX_ASPECT = 100  # Enlarging a thinner strip to a network's input could take gigabytes.
Image.MAX_IMAGE_PIXELS = None  # `read_photo` applies `MAX_PIXELS` instead.
# ImageNet has such files, and their pixels are fine.
warnings.filterwarnings("ignore", ".*corrupt EXIF data", module="PIL")


class UnreadablePhotoError(Exception):
    """Its message is the reason, without the file's name."""


def read_photo(file: Path | IO[bytes], at_least: int | None = None) -> Image.Image:
    """The photo, upright, in 8-bit RGB, with anything transparent on white.

    With `at_least`, a large JPEG is decoded at a fraction of its size, with no side below that.
    """
    try:
        with Image.open(file, formats=FORMATS) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
            if max(photo.size) > MAX_ASPECT * min(photo.size):
                raise ValueError(f"over {MAX_ASPECT} times as long as it is wide")
            if at_least:
                photo.draft(None, (at_least, at_least))
            photo.load()
            with suppress(SyntaxError, TypeError, ValueError, struct.error):  # Damaged metadata.
                ImageOps.exif_transpose(photo, in_place=True)
            return _as_rgb(photo)
    except Image.UnidentifiedImageError as error:
        raise UnreadablePhotoError("not an image in a known format") from error
    except MemoryError:
        raise
    except Exception as error:  # A damaged file can make a decoder raise nearly anything.
        reason = getattr(error, "strerror", None) or str(error)
        raise UnreadablePhotoError(" ".join(reason.split()) or "damaged") from error


def _as_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I"):  # `convert` would clip 16-bit grey at 255.
        photo = Image.fromarray((np.asarray(photo) >> 8).clip(0, 255).astype(np.uint8))
    elif photo.mode == "F" and np.nanmax(np.asarray(photo)) <= 1:  # It would make these all black.
        photo = photo.point(lambda value: value * 255 + 0.5)
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def crop_square(photo: Image.Image, size: int, resize: int, interpolation: str) -> np.ndarray:
    """[size, size, 3] uint8. A photo that already has that size is used unchanged."""
    if photo.size != (size, size):
        width, height = (resize * side // min(photo.size) for side in photo.size)
        photo = photo.resize((width, height), Image.Resampling[interpolation.upper()])
        left, top = round((width - size) / 2), round((height - size) / 2)
        photo = photo.crop((left, top, left + size, top + size))
    return np.asarray(photo)


def is_clutter(name: str) -> bool:
    """Whether a system, not the user, made the file or folder of this name."""
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_clutter(path.name))


def files_under(folder: Path) -> Iterator[Path]:
    """The user's files at any depth, in a fixed order. No folder is entered twice."""

    def fail(error: OSError) -> None:
        raise error  # `os.walk` would silently leave out a folder that it can't list.

    def is_shortcut(path: Path) -> bool:
        """A link to a folder that the walk reaches anyway, and whose place may be its label."""
        if not (path.is_symlink() and (target := path.resolve()).is_relative_to(root)):
            return False
        return not any(map(is_clutter, target.relative_to(root).parts))

    root, entered = folder.resolve(), set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(
            name for name in folders if not (is_clutter(name) or is_shortcut(Path(parent, name)))
        )
        yield from (Path(parent, name) for name in sorted(names) if not is_clutter(name))


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES
