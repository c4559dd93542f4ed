"""Comparing photos by their pixels, at a size where resizing and saving change little."""

import io
from functools import cache, cached_property, lru_cache, reduce
from typing import Self

import numpy as np
from PIL import Image
from scipy import fft, ndimage

SIDE = 48
REACH = 8  # The largest shift between two frames, in pixels of that side.
ZOOMS = (1, 1.05, 1.11)
FAINT = 5  # Detail of fewer levels of grey than this may be the noise of compression.
SMEAR = 0.3  # Resizing and saving may change a spot by this share of the contrast around it.
WAVES = 16  # An outline keeps so many of the detail's slowest waves, across and down.
SKETCH_BYTES = WAVES**2 // 8
TURNS = range(8)  # The ways to mirror a photo and turn it by quarters. 0 leaves it as it is.


def squashed(preview: bytes) -> bytes:
    """Shrink a preview to a `Thumbnail`'s pixels. Decoding is slow, so the cache keeps these."""
    with Image.open(io.BytesIO(preview)) as photo:
        small = photo.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.asarray(small).transpose(2, 0, 1).tobytes()


class Thumbnail:
    """A photo, squashed to a small square. Give what `squashed` made of it, if that is at hand."""

    def __init__(self, preview: bytes, pixels: bytes = b"") -> None:
        self._preview, self._pixels = preview, pixels or squashed(preview)
        self._colours = _as_planes(self._pixels)

    def detail(self, zoom: float = 1) -> np.ndarray:
        """Return its edges and texture, [side, side], evened out over the frame, with length 1.

        Without its broad shading, a steel plate or a backdrop no longer looks like the next one.
        """
        return _detail(self._pixels, zoom)

    @cached_property
    def outline(self) -> np.ndarray:
        """The slowest cosine waves of the detail, [waves, waves], scaled to length 1."""
        waves = fft.dctn(self.detail(), norm="ortho")[:WAVES, :WAVES]
        return waves / (np.linalg.norm(waves) + 0.01)

    def sketch(self) -> np.ndarray:
        """Pack the outline's signs into bytes. Copies share most, and a blank frame has zeros."""
        return np.packbits(self.outline > 1e-3)

    def match(self, other: Self) -> float:
        """Return the correlation of their detail, at the shift and zoom that make it highest."""
        ours, theirs = _spectra(self._pixels), _spectra(other._pixels).conj()
        correlations = fft.irfft2(np.concatenate([ours[:1] * theirs, ours[1:] * theirs[:1]]))
        shifts = np.arange(-REACH, REACH + 1)
        return float(correlations[:, shifts[:, None], shifts].max())

    def worst_difference(self, other: Self, turn: int = 0) -> float:
        """Return their largest difference at any spot, in levels of grey, with this one turned.

        The tools that turn photos to augment a set also change their brightness, so after a turn
        the darker one is brightened to match.
        """
        pair = turned(self._colours, turn).astype(np.float32), other._colours.astype(np.float32)
        darker, lighter = sorted(pair, key=np.mean)
        if turn:
            darker = np.minimum(darker * np.median((lighter + 1) / (darker + 1)), 255)
        return float(np.abs(_blurred(darker - lighter, 0.7)).max())

    def unexplained_difference(self, other: Self) -> float:
        """Return the largest difference, in levels of grey, that resizing and saving don't explain.

        The photos are compared at half their previews' size, where a thin scratch still shows.
        """
        photos = [Image.open(io.BytesIO(each._preview)).convert("RGB") for each in (self, other)]
        width, height = (
            max(min(sides) // 2, 1) for sides in zip(*(p.size for p in photos), strict=True)
        )
        pair = np.array(
            [p.resize((width, height), Image.Resampling.BILINEAR) for p in photos], "f4"
        )
        greys = pair.mean(-1)
        contrast = ndimage.morphological_gradient(greys, (1, 5, 5)).min(0)
        at_a_spot = (np.abs(greys[0] - greys[1]) - SMEAR * contrast).max()
        # Saving keeps the mean colour nearly exact, so a small change of it means another shot.
        overall = np.abs((pair[0] - pair[1]).mean((0, 1))).max()
        # Saving errs a little all over the frame. A defect errs in one place, even amid contrast.
        errors = np.abs(ndimage.gaussian_filter(greys[0] - greys[1], 1))
        standing_out = errors.max() - 2 * np.quantile(errors, 0.99)
        return float(max(at_a_spot, 4 * overall, 2 * standing_out))

    def tint_difference(self, other: Self) -> float:
        """Return how far their colours differ, in levels of grey, in parts of like brightness."""
        return float(np.abs(self._tints - other._tints).max())

    @cached_property
    def _tints(self) -> np.ndarray:
        pixels = self._colours.reshape(3, -1)
        means = pixels[:, pixels.sum(0).argsort()].reshape(3, 8, -1).mean(-1)
        return means - means.mean(0)  # The exposure may change between frames.


def turned(planes: np.ndarray, turn: int) -> np.ndarray:
    """Apply one of `TURNS` to pixels, [..., side, side]."""
    mirrored = planes[..., :: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return mirrored.swapaxes(-1, -2) if turn & 4 else mirrored


def turned_outlines(outlines: np.ndarray, turn: int) -> np.ndarray:
    """Return the outlines, [..., waves, waves], that the photos would have after one of `TURNS`.

    Mirroring a photo changes the sign of every second wave.
    """
    signs = (-1) ** np.arange(WAVES, dtype=np.int8)
    mirrored = outlines * (signs[:, None] if turn & 1 else 1) * (signs if turn & 2 else 1)
    return mirrored.swapaxes(-1, -2) if turn & 4 else mirrored


def turned_matches(outlines: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Correlate each outline with its partner after each of `TURNS`, giving [pairs, turns]."""
    ones = np.ones((WAVES, WAVES), np.float32)
    signs = np.stack([turned_outlines(ones, turn).ravel() for turn in TURNS[:4]], 1)
    products = outlines * others, outlines * others.swapaxes(1, 2)
    return np.hstack([each.reshape(len(each), -1) @ signs for each in products])


def sketch_distances(sketches: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the share of bits that differ at the best turn, [sketches, others]."""
    ours, theirs = (2 * np.unpackbits(s, 1).astype(np.float32) - 1 for s in (sketches, others))
    every = (turned_outlines(ours.reshape(-1, WAVES, WAVES), turn) for turn in TURNS)
    agreement = reduce(np.maximum, (each.reshape(ours.shape) @ theirs.T for each in every))
    return (1 - agreement / WAVES**2) / 2


def _as_planes(pixels: bytes) -> np.ndarray:
    return np.frombuffer(pixels, np.uint8).reshape(3, SIDE, SIDE)


# These two caches are bounded, since a large set's details and spectra would take gigabytes.
@lru_cache(maxsize=5000)
def _detail(pixels: bytes, zoom: float) -> np.ndarray:
    grey = _as_planes(pixels).mean(0, dtype=np.float32)
    detail = _blurred(grey, 0.6, zoom) - _blurred(grey, 2.5, zoom)
    detail /= np.sqrt(_blurred(detail**2, 4) + FAINT**2)
    return detail / (np.linalg.norm(detail) + 0.01)  # A blank frame matches nothing.


@lru_cache(maxsize=1000)
def _spectra(pixels: bytes) -> np.ndarray:
    return fft.rfft2([_detail(pixels, zoom) for zoom in ZOOMS], (SIDE + REACH, SIDE + REACH))


def _blurred(planes: np.ndarray, radius: float, zoom: float = 1) -> np.ndarray:
    weights = _gaussian(radius, zoom)
    return weights @ planes @ weights.T


@cache
def _gaussian(radius: float, zoom: float) -> np.ndarray:
    """Return the matrix that blurs a line of pixels, and enlarges it about its middle."""
    places = np.arange(SIDE) - (SIDE - 1) / 2
    weights = np.exp(-(((places[:, None] - zoom * places) / radius) ** 2) / 2).round(6)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
