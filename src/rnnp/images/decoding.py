"""Reading a photo as a person sees it, whatever the camera or the editor saved."""

import io
import os
import re
import struct
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps
from pillow_heif import register_heif_opener

from rnnp.images.tones import Scales, Span, as_8_bits, as_rgb, is_deep_grey, span_of

register_heif_opener()

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg"}
    | {".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
# Only these are opened, since Pillow hands some others, such as EPS, to an interpreter.
FORMATS = ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
DEEP_FORMATS = ("PNG", "TIFF", "PPM")  # The others always decode to 8 bits.
SYSTEM_NAMES = frozenset(
    {"__macosx", "@eadir", "$recycle.bin", "lost+found", "system volume information"}
    | {"desktop.ini", "thumbs.db", "recycler"}
    | {"#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb", "@tmp"}  # On a NAS.
    | {"~snapshot", "@transcode", "network trash folder"}
)
MAX_PIXELS = 250_000_000  # This admits the photos of a 200-megapixel phone.
MAX_ASPECT = 100  # Enlarging a thinner strip to a network's input could take gigabytes.
DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")  # Pillow's names for how a file lays it out.
TAKEN = "taken"  # The key under which a decoded photo's `info` holds its capture time.
HIDDEN = "a leading dot hides this folder: rename it to use its photos"


File = Path | bytes  # A file, or its content.


class UnreadablePhotoError(Exception):
    """A photo can't be read. The message is the reason, without the file's name."""


def configure_pillow() -> None:
    """Set Pillow's limit on pixels to ours. Only rnnp's commands do: a program keeps its own."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    # Pillow only warns of a photo just over its limit, which `_require_size` then refuses.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    # Some of ImageNet's files have corrupt EXIF data, but their pixels are fine.
    warnings.filterwarnings("ignore", ".*corrupt EXIF data", module="PIL")


def read_photo(
    file: File, at_least: int | None = None, scales: Scales | None = None
) -> Image.Image:
    """Decode the photo, upright, in 8-bit RGB.

    With `at_least`, a large JPEG is decoded at a fraction of its size, with no side below that.
    `scales` are those of the photo's data set, and matter only if it has more than 8 bits.
    """
    with _opened(file, at_least) as photo:
        is_deep_colour = _is_deep_colour(photo)
        upright = _upright(photo)
        if is_deep_colour:
            coloured = Image.fromarray(as_8_bits(_deep_colours(upright, file), scales))
            if upright.mode == "RGBA":
                coloured.putalpha(upright.getchannel("A"))
            upright = coloured
        seen = as_rgb(upright, scales)
        seen.info[TAKEN] = _capture_time(photo)
        return seen


def read_image(image: Image.Image, scales: Scales | None = None) -> Image.Image:
    """Return an image in memory as `read_photo` would, and leave the original as it is."""
    with _refusing_damage():
        _require_size(image)
        return as_rgb(_upright(image.copy()), scales)


def is_deep(file: File) -> bool:
    """Tell whether the file's header shows a photo of more than 8 bits."""
    if isinstance(file, Path) and not os.path.isfile(file):  # noqa: PTH113 (it never raises)
        return False  # Opening a pipe would wait for its writer.
    with suppress(UnreadablePhotoError), _opened(file, formats=DEEP_FORMATS) as photo:
        return is_deep_grey(photo) or _is_deep_colour(photo)
    return False


def read_span(photo: File | Image.Image) -> Span | None:
    """Return the range of a deep photo's values, or None for an 8-bit or unreadable photo."""
    with suppress(UnreadablePhotoError), _refusing_damage():
        if isinstance(photo, Image.Image) and (content := unread_file(photo)):
            return read_span(content)
        if isinstance(photo, Image.Image):
            return span_of(np.asarray(photo)) if is_deep_grey(photo) else None
        with _opened(photo, formats=DEEP_FORMATS) as opened:
            if _is_deep_colour(opened):
                return span_of(_deep_colours(_upright(opened), photo))
            return span_of(np.asarray(_upright(opened))) if is_deep_grey(opened) else None
    return None


def decoded_pixels(file: File, at_least: int | None = None) -> int:
    """Return how many pixels `read_photo` would hold in memory, going by the file's header."""
    with _opened(file) as photo:
        if not photo.info.get("progressive"):  # A progressive JPEG is always held at full size.
            _draft(photo, at_least)
        return photo.width * photo.height


def unread_file(image: Image.Image) -> bytes | None:
    """Return the content of the image's file, if it was opened but not yet decoded."""
    is_unread = isinstance(image, ImageFile.ImageFile) and image.tile and image.tell() == 0
    if not (is_unread and image.format in (*FORMATS, "MPO") and (file := vars(image).get("fp"))):
        return None
    with _refusing_damage():
        place = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(place)
        return content


@contextmanager
def _opened(
    file: File, at_least: int | None = None, formats: tuple[str, ...] = FORMATS
) -> Iterator[ImageFile.ImageFile]:
    readable = io.BytesIO(file) if isinstance(file, bytes) else file
    with _refusing_damage(), Image.open(readable, formats=formats) as photo:
        _require_size(photo)
        _draft(photo, at_least)
        yield photo


def _draft(photo: Image.Image, at_least: int | None) -> None:
    """Have a JPEG decoded at a fraction of its size. HEIC would give an outdated thumbnail."""
    if at_least and photo.format in ("JPEG", "MPO"):
        photo.draft(None, (at_least, at_least))


def _require_size(photo: Image.Image) -> None:
    if photo.width * photo.height > MAX_PIXELS:
        raise ValueError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
    if not min(photo.size):
        raise ValueError("empty")
    if max(photo.size) > MAX_ASPECT * min(photo.size):
        raise ValueError(f"over {MAX_ASPECT} times as long as it is wide")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError as error:
        raise UnreadablePhotoError("not an image in a known format") from error
    except Image.DecompressionBombError as error:
        raise UnreadablePhotoError("over the limit that PIL.Image.MAX_IMAGE_PIXELS sets") from error
    except MemoryError:
        raise
    except Exception as error:  # A damaged file can make a decoder raise nearly anything.
        reason = getattr(error, "strerror", None) or str(error)
        raise UnreadablePhotoError(" ".join(reason.split()) or "damaged") from error


def _upright(photo: Image.Image) -> Image.Image:
    photo.load()
    with suppress(SyntaxError, TypeError, ValueError, struct.error):  # Damaged metadata.
        ImageOps.exif_transpose(photo, in_place=True)
    return photo


def _capture_time(photo: Image.Image) -> float | None:
    """Return when the photo was taken, in seconds since 1970, as if the camera's clock kept UTC."""
    try:
        tags = photo.getexif().get_ifd(ExifTags.IFD.Exif)
        written = tags[ExifTags.Base.DateTimeOriginal].strip("\0 ")
        moment = datetime.strptime(written, "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
    except Exception:  # Absent, blank or damaged.
        return None
    digits = str(tags.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")
    return moment.timestamp() + (float(f"0.{digits}") if digits.isdecimal() else 0)


def _is_deep_colour(unread: ImageFile.ImageFile) -> bool:
    return any(DEEP_COLOUR.search(str(tile.args)) for tile in unread.tile)


def _deep_colours(high_bytes: Image.Image, file: File) -> np.ndarray:
    """Read the values in a file of 16-bit colour, [height, width, 3] uint16.

    Pillow keeps only the high byte of each, which for 10-bit data is at most 3. So the file is read
    again with the opposite byte order, and then Pillow keeps the low one.
    """

    def opposite(args: object) -> object:
        if isinstance(args, tuple):
            return opposite(args[0]), *args[1:]
        order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
        return DEEP_COLOUR.sub(lambda layout: layout[1] + order[layout[2]], str(args))

    with _opened(file) as again:
        again.tile = [tile._replace(args=opposite(tile.args)) for tile in again.tile]  # type: ignore[arg-type]
        colours = np.asarray(_upright(again))[..., :3].astype(np.uint16)
    del again  # Its pixels can take a gigabyte.
    for channel in range(3):
        colours[..., channel] |= np.asarray(high_bytes.getchannel(channel), np.uint16) << 8
    return colours


def is_clutter(name: str) -> bool:
    """Tell whether a system, not the user, made the file or folder of this name."""
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_clutter(path.name))


def hides_photos(path: Path) -> bool:
    """Tell whether a folder holds photos but is skipped for its leading dot, like `.22 LR`."""
    is_hidden = path.name.startswith(".") and path.is_dir()
    return is_hidden and any(
        is_photo(Path(name)) and not is_clutter(name)
        for *_, names in os.walk(path)
        for name in names
    )


def files_under(folder: Path, on_hidden: Callable[[Path], object] | None = None) -> Iterator[Path]:
    """Yield the user's files at any depth, in a fixed order. No folder is entered twice.

    `on_hidden` is told of each folder that `hides_photos`.
    """

    def fail(error: OSError) -> None:
        raise error  # `os.walk` would silently leave out a folder that it can't list.

    def is_shortcut(path: Path) -> bool:
        """Tell whether it links to a folder that the walk reaches anyway, by its real name."""
        if not (path.is_symlink() and (target := path.resolve()).is_relative_to(root)):
            return False
        return not any(map(is_clutter, target.relative_to(root).parts))

    root, entered = folder.resolve(), set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        if on_hidden:
            for hidden in filter(hides_photos, (Path(parent, name) for name in sorted(folders))):
                on_hidden(hidden)
        folders[:] = sorted(
            name for name in folders if not (is_clutter(name) or is_shortcut(Path(parent, name)))
        )
        yield from (Path(parent, name) for name in sorted(names) if not is_clutter(name))


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES
