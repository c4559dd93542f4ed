"""Converting pixels of any depth and transparency to the 8-bit RGB that a person would see.

A deep image, one of more than 8 bits, doesn't say which value is white: cameras put 10, 12 and 14
bits in 16-bit files. So the images of a data set share one scale, which is chosen from them all.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageStat

from rnnp.util.console import say_once

FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)  # Floats up to 1, then 8, 10, 12, 14 and 16 bits.
PHOTO_SCALES = (1, 65535)  # Photo editors save on these scales, so even a pale photo keeps them.
# Values that span less of their scale than this are measurements, such as temperatures.
NARROW, NARROW_FOR_A_PHOTO = 1 / 4, 3 / 255
WIDENED = 257  # An editor multiplies by this to save 8 bits as 16.
EIGHT_BIT_STEPS = (1 / 255, 1, WIDENED, 256)  # The factors by which programs scale 8-bit tones.
OUTLIERS = 0.1  # This percentage at each end is ignored, such as a sensor's dead pixels.
MOST_CLIPPED = 1 / 4  # The share of its range that an image may lose without a warning.
MOST_SAMPLES = 10**6
NEARLY_WHITE = 230
STRIP_ROWS = 256  # A photo is converted in strips, since each whole copy can take a gigabyte.

Scales = Mapping[str, Sequence[float]]
"""The values of black and of white, for images of "integers" and for images of "floats"."""


class Span(NamedTuple):
    """The range of values in a deep image, or in several."""

    kind: str  # "integers" or "floats"
    low: float  # Without the outliers, as is `high`.
    high: float
    step: float | None  # If the values are 8-bit tones times some number, that number.


def common_scales(spans: Iterable[Span | None]) -> dict[str, list[float]]:
    """Return the scales that hold all of these images. There are none if no image is deep."""
    by_kind: dict[str, list[Span]] = {}
    for span in spans:
        if span and not _is_widened(span):
            by_kind.setdefault(span.kind, []).append(span)
    return {kind: list(_black_and_white(_joined(own))) for kind, own in by_kind.items()}


def span_of(values: np.ndarray) -> Span | None:
    """Measure the range of an image's values. Return None if it has no finite value."""
    kind = "floats" if values.dtype.kind == "f" else "integers"
    values = values[np.isfinite(values)] if kind == "floats" else values.ravel()
    if not values.size:
        return None
    samples = values[:: values.size // MOST_SAMPLES | 1].astype(np.float64)
    step = next((step for step in EIGHT_BIT_STEPS if _is_8_bit(samples / step)), None)
    low, high = np.percentile(samples, [OUTLIERS, 100 - OUTLIERS]).tolist()
    if low == high:  # The image is flat but for its outliers, so keep those.
        low, high = float(values.min()), float(values.max())
    return Span(kind, low, high, step)


def as_8_bits(values: np.ndarray, scales: Scales | None = None) -> np.ndarray:
    """Convert integers or floats of any range to uint8. NaN, which marks a gap, is black.

    If `scales` has none for this kind of image, the image gets a scale of its own.
    """
    span = span_of(values) or Span("floats", 0, 1, None)
    shared = None if _is_widened(span) else (scales or {}).get(span.kind)
    black, white = shared or _black_and_white(span)
    kept = min(span.high, white) - max(span.low, black)
    if shared and kept < (1 - MOST_CLIPPED) * (span.high - span.low):
        say_once(
            f"Some images go far beyond the model's scale of {black:,g} to {white:,g}, and lose "
            "their detail there. Fit a new model on its photos and on such images together."
        )
    tones = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), STRIP_ROWS):
        rows = slice(top, top + STRIP_ROWS)
        strip = (values[rows].astype(np.float32) - black) * (255 / (white - black))
        tones[rows] = np.nan_to_num(strip, copy=False).clip(0, 255).round()
    return tones


def is_deep_grey(photo: Image.Image) -> bool:
    return photo.mode.startswith(("I", "F"))


def as_rgb(photo: Image.Image, scales: Scales | None = None) -> Image.Image:
    if is_deep_grey(photo):  # `convert` would clip it at 255.
        photo = Image.fromarray(as_8_bits(np.asarray(photo), scales))
    if photo.has_transparency_data:
        return _on_backdrop(photo)
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def strips(photo: Image.Image) -> Iterator[Image.Image]:
    """Yield the photo from top to bottom, in copies of `STRIP_ROWS` rows."""
    for top in range(0, photo.height, STRIP_ROWS):
        yield photo.crop((0, top, photo.width, min(top + STRIP_ROWS, photo.height)))


def _is_widened(span: Span) -> bool:
    """Tell whether an 8-bit image was saved in 16 bits. No camera gives such values."""
    return span.step == WIDENED and span.low < span.high


def _joined(spans: Sequence[Span]) -> Span:
    kinds, lows, highs, steps = zip(*spans, strict=True)
    return Span(kinds[0], min(lows), max(highs), steps[0] if len({*steps}) == 1 else None)


def _black_and_white(span: Span) -> tuple[float, float]:
    """Choose the smallest usual scale that holds the values, or their range if that is narrow."""
    _, low, high, step = span
    if step:
        return 0, 255 * step
    scale = next((scale for scale in FULL_SCALES if high <= scale), None)
    if low == high:
        return 0, scale or high
    narrow = NARROW_FOR_A_PHOTO if scale in PHOTO_SCALES else NARROW
    if scale and low >= 0 and high - low >= narrow * scale:
        return 0, scale
    return low, high


def _is_8_bit(tones: np.ndarray) -> bool:
    whole = tones.round()
    return bool(whole.min() >= 0 and 0 < whole.max() <= 255 and abs(tones - whole).max() < 1e-3)


def _on_backdrop(photo: Image.Image) -> Image.Image:
    """Lay a photo on white, or on grey if most of its artwork is white too."""
    white, opaque = np.sum([_white_and_opaque(strip) for strip in strips(photo)], 0)
    backdrop, laid = "grey" if 2 * white > opaque else "white", Image.new("RGB", photo.size)
    for number, strip in enumerate(strips(photo)):
        strip = Image.alpha_composite(
            Image.new("RGBA", strip.size, backdrop), strip.convert("RGBA")
        )
        laid.paste(strip.convert("RGB"), (0, number * STRIP_ROWS))
    return laid


def _white_and_opaque(photo: Image.Image) -> tuple[float, float]:
    """Sum the opacity of the nearly white pixels, and that of all the pixels."""
    red, green, blue, alpha = photo.convert("RGBA").split()
    darkest = ImageChops.darker(ImageChops.darker(red, green), blue)
    white = ImageChops.multiply(darkest.point(lambda tone: 255 * (tone >= NEARLY_WHITE)), alpha)
    return ImageStat.Stat(white).sum[0], ImageStat.Stat(alpha).sum[0]
