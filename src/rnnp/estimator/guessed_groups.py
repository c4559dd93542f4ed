"""Finding the groups of copies among examples that were given no groups.

Copies of a wrong example vouch for each other, so even a set that only repeats itself, or that was
augmented with flips and crops, would otherwise hide all of its wrong labels.
"""

import numpy as np
import torch

from rnnp.estimator.copies import first_copies
from rnnp.estimator.groups import ALIKE, nearest_outside
from rnnp.estimator.strangers import COPY
from rnnp.labels.feature_file import FEWEST_EMBEDDED
from rnnp.nets.prototypes import squared_distances
from rnnp.nets.samples import ROWS_PER_TURN, rows_by_class
from rnnp.util.neighbours import components, neighbourhoods

MOST_COPIES = 16  # Only so many of each example's nearest classmates are looked at.


def guessed_groups(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give the same number, from 0, to classmates that are copies or near-copies.

    Copies that have one of another label among them stay apart, since each is then a vote.
    """
    rows = np.arange(len(labels))
    if features.shape[1] < FEWEST_EMBEDDED:  # Equal measurements may be of different things.
        return rows
    firsts = first_copies(features)
    is_disputed = np.isin(firsts, firsts[labels != labels[firsts]])
    distinct = np.flatnonzero((firsts == rows) & ~is_disputed)
    near, distances = _near_copies(features[distinct], labels[distinct])
    near = distinct[near]
    to_rival = nearest_outside(features, labels, rows, np.unique(near))[0]
    is_clear = distances < ALIKE * to_rival[near].min(1)
    return components(len(rows), np.r_[np.c_[rows, firsts][~is_disputed], near[is_clear]])


def _near_copies(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the pairs of classmates that are far nearer than usual, [pairs, 2], and their distances.

    An example's copies end where the distances to its classmates jump. The first classmate beyond
    them shows what is usual, even if every example has copies.
    """
    squares = np.full((len(labels), MOST_COPIES), np.nan)
    nearest = np.zeros(squares.shape, int)
    for of_class in rows_by_class(labels):
        # Rows that are half of their class are what it looks like, and not copies.
        count, own = min(MOST_COPIES, (len(of_class) - 1) // 2), features[of_class]
        for ours, theirs in neighbourhoods(own, own, ROWS_PER_TURN) if count > 0 else ():
            distances = squared_distances(*(torch.from_numpy(own[side]) for side in (ours, theirs)))
            distances[torch.from_numpy(ours[:, None] == theirs)] = torch.inf
            least, places = distances.topk(count, largest=False)
            squares[of_class[ours], :count] = least
            nearest[of_class[ours], :count] = of_class[theirs][places.numpy()]
    jumps = squares[:, :-1] < COPY * squares[:, 1:]
    copies = (jumps * np.arange(1, MOST_COPIES)).max(1, keepdims=True)
    beyond = np.take_along_axis(squares, copies, 1)
    usual = np.median(beyond[beyond > 0]) if (beyond > 0).any() else 0
    is_copy = (np.arange(MOST_COPIES) < copies) & (squares < COPY * usual)
    return np.c_[is_copy.nonzero()[0], nearest[is_copy]], np.sqrt(squares[is_copy])
