"""Recognising a model's photos when they come again, from the little that the model keeps of them.

A model holds no pixels to compare. So a photo counts as a copy of an example only if it is far
nearer to that one than to any other: a new frame from a fixed camera is about as near to many.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import paired_cosine_distances

from rnnp.estimator.copies import (
    ROUNDING_GAP,
    SURELY_NEARER,
    find_copies,
    gaps,
    is_rounding,
    nearest_two,
)
from rnnp.estimator.unlabelled import hashes_of_rows
from rnnp.labels.feature_file import FEWEST_EMBEDDED
from rnnp.photos.bursts import AT_ONCE, TIMED_GAP
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.thumbnails import SKETCH_BYTES, sketch_distances
from rnnp.util.neighbours import neighbourhoods

UNKNOWN = 0  # It stands in for the hashes that a model of format 1 lacks.
# A gap is 1 minus the cosine of two photos' features.
SAME_GAP = 1e-9
COPY_GAP = 0.25  # The most that a copy's gap may be, as a share of its class's usual gap.
COPY_BITS = 0.15  # The share of a sketch's bits in which a copy may differ.
NOISY_BITS = 0.015  # Grain alone changes this share, so any smaller one counts as this.
NEARER = 0.35  # The most that a copy's distance may be, as a share of that to any other example.
NEARER_FEATURES = 0.2  # The same share for a gap, which grows as the square of a distance.
# A copy takes a checked photo's label only within this gap. That admits saving again, but seldom
# resizing, which moves features as much as a defect does.
SURE_COPY_GAP = 0.01


@dataclass(frozen=True)
class Traces:
    """What a model keeps of its photos, in arrays with a row for each."""

    features: np.ndarray  # [photos, dim]
    groups: np.ndarray  # [photos]: a number that copies, or the frames of a burst, share.
    hashes: np.ndarray  # [photos], from `hashes_of`.
    sketches: np.ndarray  # [photos, bytes], from `Thumbnail.sketch`. All zero where unknown.
    times: np.ndarray  # [photos]: when each was taken, in seconds. NaN where unknown.

    def __len__(self) -> int:
        return len(self.groups)

    def __add__(self, other: Self) -> Self:
        """Put the other's rows after these, in groups of their own."""
        other = replace(other, groups=other.groups + self.groups.max() + 1)
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*map(np.concatenate, pairs))

    def where(self, rows: np.ndarray) -> Self:
        """Return the rows that a mask, or an array of row numbers, picks."""
        if len(rows) == len(self) and np.array_equal((every := np.arange(len(self)))[rows], every):
            return self  # A copy of a large set's features would take gigabytes.
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def identities(self) -> np.ndarray:
        """A number for each row, which only the rows of one and the same photo share."""
        identities, is_unknown = self.hashes.copy(), self.hashes == UNKNOWN
        identities[is_unknown] = hashes_of_rows(self.features[is_unknown]).view(np.int64)
        return identities


def hashes_of(photos: Sequence[Embedded]) -> np.ndarray:
    """Return a hash of each photo's pixels, as a 64-bit number."""
    return np.frombuffer(b"".join(photo.pixels[:8] for photo in photos), "<i8").copy()


def find_by_features(features: np.ndarray, known: Traces) -> np.ndarray:
    """Return the known row that is each very photo, or -1. Of equal rows, the last is taken."""
    rows = np.full(len(features), -1)
    for ours, theirs in neighbourhoods(features, known.features):
        nearby = known.features[theirs], known.identities[theirs]
        nearest, gap, next_gap = nearest_two(gaps, features[ours], *nearby)
        is_same = gap <= np.clip(NEARER * next_gap, SAME_GAP, ROUNDING_GAP)
        rows[ours] = np.where(is_same, theirs[nearest], -1)
    return rows


def sketches_of(features: np.ndarray) -> np.ndarray:
    """Sketch a feature file's rows, [rows, bytes]: each bit says on which side of a plane one lies.

    The share of these bits in which two rows differ tells the angle between them, and little else.
    """
    planes = np.random.RandomState(0).standard_normal((features.shape[1], 8 * SKETCH_BYTES))
    return np.packbits(features @ planes > 0, 1)


def find_rounded(features: np.ndarray, known: Traces, dropped: np.ndarray) -> np.ndarray:
    """Return the known row that each row is, but saved in fewer bits or embedded elsewhere, or -1.

    The known rows in the mask `dropped` have no features, and are found by `sketches_of`.
    """
    kept, gone = np.flatnonzero(~dropped), np.flatnonzero(dropped & known.sketches.any(1))
    examples = known.features[kept] if dropped.any() else known.features  # A copy may be large.
    found, next_gaps = find_copies(features, examples, known.hashes[kept])
    rows = np.append(kept, -1)[found]
    if len(features) and len(gone) and features.shape[1] >= FEWEST_EMBEDDED:
        nearest, gap, _ = nearest_two(_sketched_gaps, features, known.sketches[gone], gone)
        rows = np.where(is_rounding(gap, next_gaps), gone[nearest], rows)
    return rows


def _sketched_gaps(features: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """Estimate the gaps, [rows, sketches]. Even equal sketches count as one bit apart."""
    ours, theirs = (2.0 * np.unpackbits(s, 1) - 1 for s in (sketches_of(features), sketches))
    differing = (ours.shape[1] - ours @ theirs.T) / 2
    return 1 - np.cos(np.pi * differing.clip(1) / ours.shape[1])


def find_related(photos: Traces, known: Traces) -> np.ndarray:
    """Return, for each photo, a known classmate that it copies or shares a burst with, or -1."""
    rows = np.full(len(photos), -1)
    usual = _usual_gap(known.features, photos.features)
    for ours, theirs in neighbourhoods(photos.features, known.features):
        found = _related_among(photos.where(ours), known.where(theirs), usual)
        rows[ours] = np.append(theirs, -1)[found]
    return rows


def _related_among(photos: Traces, known: Traces, usual: float) -> np.ndarray:
    groups, has_sketch = known.groups, np.count_nonzero(known.sketches, axis=1) > 0
    by_features, gap, next_gap = nearest_two(gaps, photos.features, known.features, groups)
    by_sketch, bits, next_bits = nearest_two(
        sketch_distances, photos.sketches, known.sketches, groups
    )
    by_time, seconds, _ = nearest_two(_seconds_between, photos.times, known.times, groups)

    def is_copy(rows: np.ndarray, is_near: np.ndarray) -> np.ndarray:
        return is_near & ~(np.abs(photos.times - known.times[rows]) >= 1)

    bits = bits.clip(NOISY_BITS)
    has_its_sketch = has_sketch[by_sketch] & (bits <= np.minimum(COPY_BITS, NEARER * next_bits))
    # Where many examples share one sketch, as from a fixed camera, features may single one out.
    could_be = ~has_sketch[by_features] | (bits <= COPY_BITS)
    has_its_features = could_be & (gap <= np.minimum(COPY_GAP * usual, NEARER_FEATURES * next_gap))
    is_next_frame = (seconds <= AT_ONCE) & (
        paired_cosine_distances(photos.features, known.features[by_time]) <= TIMED_GAP * usual
    )
    return np.select(
        [is_copy(by_sketch, has_its_sketch), is_copy(by_features, has_its_features), is_next_frame],
        [by_sketch, by_features, by_time],
        -1,
    )


def gaps_of_sure_copies(known: Traces, rows: np.ndarray) -> np.ndarray:
    """Return, for each of these rows, the gap within which a photo is surely it, saved again."""
    next_gap, features, groups = np.zeros(len(rows)), known.features, known.groups
    for ours, theirs in neighbourhoods(asked := features[rows], features):
        next_gap[ours] = nearest_two(gaps, asked[ours], features[theirs], groups[theirs])[2]
    return np.minimum(SURE_COPY_GAP, SURELY_NEARER * next_gap)


def _seconds_between(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(times[:, None] - others), nan=np.inf)


def _usual_gap(first: np.ndarray, second: np.ndarray) -> float:
    """Estimate the gap between mere classmates. A high quantile keeps copies from lowering it."""
    step = (len(first) + len(second)) // 100 + 1
    sample = np.concatenate([first[::step], second[-len(first) % step :: step]])
    return float(np.quantile(gaps(sample, sample)[np.triu_indices(len(sample), 1)], 0.75))
