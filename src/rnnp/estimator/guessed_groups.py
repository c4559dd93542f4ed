"""Finding the groups of copies among examples that were given no groups.

Copies of a wrong example vouch for each other, so a set that repeats itself, or that was augmented
with flips and crops, would hide all of its wrong labels. But rows are also alike in a cell of a
table, or in one tight look of a class, and there each row's label counts. So a guess must pass two
tests: copies share their label, and what is left of the set still shows its classes.
"""

import numpy as np
import torch
from scipy.stats import binom

from rnnp.estimator.copies import MOST_BY_CHANCE, first_copies
from rnnp.estimator.groups import ALIKE, nearest_outside
from rnnp.labels.feature_file import FEWEST_EMBEDDED
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.nets.samples import ROWS_PER_TURN, even_sample, rows_by_class
from rnnp.util.neighbours import components, neighbourhoods

MOST_COPIES = 32  # Only so many of each example's nearest classmates are looked at.
LUCK = 0.01  # Groups show their classes if random labels would do as well at most this often.


def guessed_groups(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give the same number, from 0, to classmates that are copies or near-copies."""
    rows = np.arange(len(labels))
    if features.shape[1] < FEWEST_EMBEDDED:  # Equal measurements may be of different things.
        return rows
    firsts = first_copies(features)
    is_disputed = np.isin(firsts, firsts[labels != labels[firsts]])
    equal = _undisputed(np.c_[rows, firsts][firsts != rows], is_disputed[firsts != rows])

    distinct = np.flatnonzero((firsts == rows) & ~is_disputed)
    near, distances = _near_copies(features[distinct], labels[distinct])
    near = distinct[near]
    to_rival = nearest_outside(features, labels, rows, np.unique(near))[0]
    near = _undisputed(near, distances >= ALIKE * to_rival[near].min(1))
    if not len(links := np.r_[equal, near]):
        return rows
    groups = components(len(rows), links)
    return groups if _show_their_classes(features, labels, groups) else rows


def _undisputed(pairs: np.ndarray, is_disputed: np.ndarray) -> np.ndarray:
    return pairs[~is_disputed & (is_disputed.sum() <= MOST_BY_CHANCE * len(pairs))]


def _show_their_classes(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> bool:
    """Tell whether a group's nearest neighbour is a classmate far more often than by chance."""
    firsts = np.unique(groups, return_index=True)[1]
    tried = firsts[even_sample(features[firsts], labels[firsts], ROWS_PER_TURN)]
    to_rival, to_classmate = nearest_outside(features, labels, groups, tried)
    by_chance = (np.bincount(labels[firsts])[labels[tried]] - 1).mean() / max(len(firsts) - 1, 1)
    hits = np.sum(to_classmate[tried] < to_rival[tried])
    return binom.sf(hits - 1, len(tried), by_chance) <= LUCK


def _near_copies(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the pairs of classmates that are under half as far apart as is usual.

    An example's copies end where the distances to its classmates double. The first classmate beyond
    them shows what is usual, even if every example has copies. Returns [pairs, 2], and distances.
    """
    distances = np.full((len(labels), MOST_COPIES), np.nan)
    nearest = np.zeros(distances.shape, int)
    for of_class in rows_by_class(labels):
        # Rows that are half of their class are what it looks like, and not copies.
        count, own = min(MOST_COPIES, (len(of_class) - 1) // 2), features[of_class]
        for ours, theirs in neighbourhoods(own, own, ROWS_PER_TURN) if count > 0 else ():
            squares = squared_distances(*(torch.from_numpy(own[side]) for side in (ours, theirs)))
            squares[torch.from_numpy(ours[:, None] == theirs)] = torch.inf
            least, places = squares.topk(count, largest=False)
            distances[of_class[ours], :count] = least.sqrt()
            nearest[of_class[ours], :count] = of_class[theirs][places.numpy()]
    doubles = 2 * distances[:, :-1] < distances[:, 1:]
    copies = (doubles * np.arange(1, MOST_COPIES)).max(1, keepdims=True)
    is_copy = np.arange(MOST_COPIES) < copies
    if is_copy.any():
        usual = np.nanmedian(np.take_along_axis(distances, copies, 1))
        # Along a line or in a plane, distances often double by chance.
        is_copy &= (2 * distances < usual) & (_dimensions(features, labels) > FEWEST_EMBEDDED / 2)
    return np.c_[is_copy.nonzero()[0], nearest[is_copy]], distances[is_copy]


def _dimensions(features: np.ndarray, labels: np.ndarray) -> float:
    """Estimate in how many directions the classes really vary: the participation ratio."""
    rows = np.lexsort((features.sum(1), labels))[:ROWS_PER_TURN]
    points = torch.from_numpy(features[rows]).double()
    members = torch.from_numpy(labels[rows, None] == np.unique(labels[rows])).double()
    offsets = points - members @ weighted_means(points, members)
    products = offsets @ offsets.T
    return float(products.trace().square() / products.square().sum())
