"""Recognising a row of features after it was saved in fewer bits, or embedded elsewhere.

A gap is 1 minus the cosine of two rows.
"""

from collections.abc import Callable

import numpy as np
from sklearn.metrics.pairwise import cosine_distances

from rnnp.labels.feature_file import FEWEST_EMBEDDED
from rnnp.nets.samples import turns
from rnnp.util.neighbours import neighbourhoods

ROUNDING_GAP = 1e-2  # How far computing in 8 or 16 bits may move a row from its features in 32.
SURELY_NEARER = 0.1  # The most that a copy's gap may be, as a share of that to any other row.
SAME = 1e-4  # Another batch or device moves a feature by less than this share of its range.
MOST_BY_CHANCE = 0.1  # If a greater share of some rows are alike by chance, likeness shows no copy.


def first_copies(features: np.ndarray) -> np.ndarray:
    """Give each row the number of the first row that has the same features, which may be itself."""
    # Along any one direction, such rows lie next to each other.
    direction = np.random.default_rng(0).standard_normal(features.shape[1], np.float32)
    order = np.argsort(features @ direction)
    rows, slack = features[order], 0
    if len(rows) and rows.shape[1] >= FEWEST_EMBEDDED:  # Fewer are often nearly equal by chance.
        # A wild row inflates a column's range, and a far origin inflates a row's size.
        slack = SAME * np.minimum(np.ptp(rows, axis=0), np.abs(rows[1:]).max(1, keepdims=True))
    is_new = (np.abs(np.diff(rows, axis=0)) > slack).any(1)
    runs = np.r_[0, is_new.cumsum()][order.argsort()]
    return np.unique(runs, return_index=True)[1][runs]


def are_equal_by_chance(distinct: np.ndarray) -> bool:
    """Tell, from a set's distinct rows, whether different things often have equal features.

    That is so in a table of categories or of counts, where many rows are equal in half of their
    columns. Two embeddings that agree so far are of one thing.
    """
    halves = np.unique(first_copies(distinct[:, ::2]))
    return len(halves) < (1 - MOST_BY_CHANCE) * len(distinct)


def find_copies(
    features: np.ndarray, known: np.ndarray, names: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the known row that each row is a rounded copy of, or -1, and its gap to the nearest.

    `names` has a number for each known row, which exact copies share.
    """
    rows, least = np.full(len(features), -1), np.ones(len(features))
    if len(known) and known.shape[1] >= FEWEST_EMBEDDED:  # Fewer are often alike by chance.
        for ours, theirs in neighbourhoods(features, known):
            nearest, gap, next_gap = nearest_two(gaps, features[ours], known[theirs], names[theirs])
            rows[ours], least[ours] = np.where(is_rounding(gap, next_gap), theirs[nearest], -1), gap
    return rows, least


def is_rounding(gap: np.ndarray, next_gap: np.ndarray) -> np.ndarray:
    return gap < np.minimum(ROUNDING_GAP, SURELY_NEARER * next_gap)


def gaps(features: np.ndarray, others: np.ndarray) -> np.ndarray:
    return cosine_distances(features.astype(float), others.astype(float))


def nearest_two(
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray],
    points: np.ndarray,
    known: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point, find the nearest known row. Of equally near ones, the last is taken.

    Returns that row, the distance to it, and the distance to the nearest row outside its group.
    """
    rows, (first, second) = np.zeros(len(points), int), np.zeros((2, len(points)))
    for batch in turns(len(points)):
        distances = measure(points[batch], known)
        rows[batch] = len(known) - 1 - distances[:, ::-1].argmin(1)
        first[batch] = distances.min(1)
        second[batch] = np.where(groups[rows[batch], None] == groups, np.inf, distances).min(1)
    return rows, first, second
