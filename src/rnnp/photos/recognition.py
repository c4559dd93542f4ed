"""Knowing a model's photos again, from the little that the model keeps of them.

A model holds no pixels to compare. So a photo counts as a copy of an example only if it is far
nearer to that one than to any other: a new frame from a fixed camera is about as near to many.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity, paired_cosine_distances
from sklearn.utils import gen_batches

from rnnp.estimator.copies import (
    ROUNDING_GAP,
    SURELY_NEARER,
    find_copies,
    gaps,
    is_rounding,
    nearest_two,
)
from rnnp.labels.feature_file import FEWEST_EMBEDDED
from rnnp.photos.bursts import AT_ONCE, TIMED_GAP
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.thumbnails import SKETCH_BYTES, sketch_distances
from rnnp.util.neighbours import neighbourhoods

UNKNOWN = 0  # In place of a hash, where a model has none.
# A gap is 1 minus the cosine of two photos' features.
SAME_GAP = 1e-9
COPY_GAP = 0.25  # As a share of the gap that is usual in the class.
COPY_BITS = 0.15  # The share of a sketch's bits in which a copy may differ.
NOISY_BITS = 0.015  # The share that grain alone changes, so that being nearer still means nothing.
NEARER = 0.35  # The most that a copy's distance may be, as a share of that to any other example.
NEARER_FEATURES = 0.2  # The same for a gap, which grows as the square of a distance.
# A copy takes a checked photo's label only within this gap. That admits saving again, but seldom
# resizing, which moves features as much as a defect does.
SURE_COPY_GAP = 0.01


class Traces(NamedTuple):
    """What a model keeps of its photos, beside a hash of their pixels."""

    features: np.ndarray  # [photos, dim]
    sketches: np.ndarray  # [photos, bytes], from `Thumbnail.sketch`. All zero where unknown.
    times: np.ndarray  # [photos]: when each was taken, in seconds. NaN where unknown.

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(field[rows] for field in self))


def hashes_of(photos: Sequence[Embedded]) -> np.ndarray:
    """[photos]: a hash of each one's pixels, as a 64-bit number."""
    return np.frombuffer(b"".join(photo.pixels[:8] for photo in photos), "<i8").copy()


def find_by_features(features: np.ndarray, known: np.ndarray, may_be: np.ndarray) -> np.ndarray:
    """[photos]: the known row that is that very photo, or -1. This is for where hashes are unknown.

    Only the rows in the mask `may_be` are found. Of equal ones, the last is taken.
    """
    rows = np.full(len(features), -1)
    # Most photos are near no known row, and most known rows are too far to matter.
    reach = 1.1 * ROUNDING_GAP / NEARER
    asked = _rows_within(reach, features, known if may_be.all() else known[may_be])
    if len(near := _rows_within(reach, known, features[asked])):
        twins = np.unique(known[near], axis=0, return_inverse=True)[1].ravel()
        nearest, gap, next_gap = nearest_two(gaps, features[asked], known[near], twins)
        is_same = gap <= np.clip(NEARER * next_gap, SAME_GAP, ROUNDING_GAP)
        rows[asked] = np.where(is_same & may_be[near[nearest]], near[nearest], -1)
    return rows


def sketches_of(features: np.ndarray) -> np.ndarray:
    """[rows, bytes]: the side of each of some fixed planes on which a feature file's row lies.

    The share of these bits in which two rows differ tells the angle between them, and little else.
    """
    planes = np.random.RandomState(0).standard_normal((features.shape[1], 8 * SKETCH_BYTES))
    return np.packbits(features @ planes > 0, 1)


def find_rounded(
    features: np.ndarray, known: Traces, hashes: np.ndarray, dropped: np.ndarray
) -> np.ndarray:
    """[rows]: the known row that each is, saved in fewer bits or embedded elsewhere, or -1.

    `hashes` are those of the known rows. The `dropped` ones are known only by `sketches_of`.
    """
    kept, gone = np.flatnonzero(~dropped), np.flatnonzero(dropped & known.sketches.any(1))
    examples = known.features[kept] if dropped.any() else known.features  # A copy may be large.
    found, next_gaps = find_copies(features, examples, hashes[kept])
    rows = np.append(kept, -1)[found]
    if len(features) and len(gone) and features.shape[1] >= FEWEST_EMBEDDED:
        nearest, gap, _ = nearest_two(_sketched_gaps, features, known.sketches[gone], hashes[gone])
        rows = np.where(is_rounding(gap, next_gaps), gone[nearest], rows)
    return rows


def _sketched_gaps(features: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """[rows, sketches]. Equal sketches count as one bit apart, since they can show no less."""
    ours, theirs = (2.0 * np.unpackbits(s, 1) - 1 for s in (sketches_of(features), sketches))
    differing = (ours.shape[1] - ours @ theirs.T) / 2
    return 1 - np.cos(np.pi * differing.clip(1) / ours.shape[1])


def find_related(photos: Traces, known: Traces, groups: np.ndarray) -> np.ndarray:
    """[photos]: a known row that each is a copy of, or was taken in one burst with, or -1.

    All of them are of one class. `groups` are those of the known rows.
    """
    rows = np.full(len(photos.features), -1)
    usual = _usual_gap(known.features, photos.features)
    for ours, theirs in neighbourhoods(photos.features, known.features):
        found = _related_among(photos.take(ours), known.take(theirs), groups[theirs], usual)
        rows[ours] = np.append(theirs, -1)[found]
    return rows


def _related_among(photos: Traces, known: Traces, groups: np.ndarray, usual: float) -> np.ndarray:
    has_sketch = np.count_nonzero(known.sketches, axis=1) > 0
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


def gaps_of_sure_copies(features: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[rows]: the gap within which a photo is surely that example, saved again."""
    next_gap = np.zeros(len(rows))
    for ours, theirs in neighbourhoods(asked := features[rows], features):
        next_gap[ours] = nearest_two(gaps, asked[ours], features[theirs], groups[theirs])[2]
    return np.minimum(SURE_COPY_GAP, SURELY_NEARER * next_gap)


def _rows_within(gap: float, features: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The rows of `features` that are within that gap of any of the others."""
    is_near = np.zeros(len(features), bool)
    if len(features) and len(others):
        for ours, theirs in product(*(gen_batches(len(f), 4096) for f in (features, others))):
            is_near[ours] |= cosine_similarity(features[ours], others[theirs]).max(1) >= 1 - gap
    return np.flatnonzero(is_near)


def _seconds_between(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(times[:, None] - others), nan=np.inf)


def _usual_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The gap between two photos that merely share a class: a high one, as copies count too."""
    step = (len(first) + len(second)) // 100 + 1
    sample = np.concatenate([first[::step], second[-len(first) % step :: step]])
    return float(np.quantile(gaps(sample, sample)[np.triu_indices(len(sample), 1)], 0.75))
