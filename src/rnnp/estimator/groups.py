"""Keeping several shots of one thing from counting as many examples.

A group is often a guess, so nothing is thrown away on its word alone. Its shots are merged only
where the tester would lose nothing by it, or where the other groups say that its label is wrong.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from scipy.sparse import coo_array

from rnnp.defaults import MAX_COMPARED
from rnnp.estimator.beliefs import Beliefs, probably_wrong
from rnnp.nets.samples import even_sample, rows_by_class, turns

# Shots are merged only if their distance is at most this share of that to the nearest example of
# another label. The second share is for a group whose label is in doubt.
ALIKE, ALIKE_IN_DOUBT = 0.4, 0.75
LARGE_GROUPS = 3  # If so many groups of a class are large, as from fixed cameras, they stay so.
FEWEST_KEPT = 5  # A group keeps at least so many shots, which are too few to outvote a class.

Fitted = TypeVar("Fitted")


class Supports(NamedTuple):
    """What a tester sees in place of the examples. Each support is the mean of one or more."""

    features: np.ndarray  # [supports, dim]
    labels: np.ndarray  # [supports]
    checked: np.ndarray  # [supports]
    groups: np.ndarray  # [supports]
    of_example: np.ndarray  # [examples]: the support that each is part of.

    @classmethod
    def of(
        cls, features: np.ndarray, labels: np.ndarray, checked: np.ndarray, groups: np.ndarray
    ) -> Self:
        """Make one support of each example."""
        return cls(features, labels, checked, groups, np.arange(len(labels)))

    def merged(self, keys: np.ndarray) -> Self:
        """Replace the supports that share a key, and so a label and a group, by their mean."""
        _, first, rows, sizes = np.unique(keys, True, True, True)
        if len(first) == len(keys):
            return self
        shares = coo_array((1 / sizes[rows], (rows, np.arange(len(rows)))))
        return type(self)(
            (shares @ self.features).astype(self.features.dtype),
            self.labels[first],
            np.bincount(rows, self.checked) > 0,
            self.groups[first],
            rows[self.of_example],
        )


def judge_in_groups(
    examples: Supports, judge: Callable[[Supports], tuple[Fitted, Beliefs]]
) -> tuple[Supports, Fitted, Beliefs]:
    """Return the supports that should answer queries, their fit, and each example's beliefs.

    `judge` fits the tester to some supports, and returns that fit with its beliefs about them.
    """
    labels, rows = examples.labels, examples.of_example
    # The shots of a group that share a label form a *part*, which is named by its first row.
    _, first, numbers = np.unique(examples.groups * (labels.max() + 1) + labels, True, True)
    parts = first[numbers]
    if len(first) == len(rows):
        fitted, beliefs = judge(examples)
        return examples, fitted, beliefs

    # With one support for each part, no shot can vouch for another.
    whole = examples.merged(parts)
    fitted, of_whole = judge(whole)
    outside, is_wrong = of_whole.take(whole.of_example), probably_wrong(of_whole, whole.labels)
    # Half of a class can't be wrong. If it seems so, the groups were a poor guess.
    is_credible = (np.bincount(whole.labels, is_wrong) < np.bincount(whole.labels) / 2)[labels]
    shots = _thinned(examples, parts, in_doubt=is_wrong[whole.of_example] & is_credible)
    if (shots == parts).all():
        return whole, fitted, outside

    supports = examples.merged(shots)
    fitted, of_supports = judge(supports)
    inside = of_supports.take(supports.of_example)
    had_company = np.isin(parts, parts[shots != parts])
    was_flattered = had_company & is_credible & (outside.quality(labels) < inside.quality(labels))
    beliefs = inside.replaced(was_flattered & ~probably_wrong(inside, labels), outside)
    return supports, fitted, beliefs


def _thinned(examples: Supports, parts: np.ndarray, in_doubt: np.ndarray) -> np.ndarray:
    """Return the row of the shot that each example is merged into, which may be itself.

    A part in doubt is thinned as far as its shots are alike. Any other is thinned only so far
    that it doesn't outvote the rest of its class.
    """
    features, labels = examples.features, examples.labels
    into, has_company = np.arange(len(labels)), np.bincount(parts)[parts] > 1
    crowds = []  # Runs of shots that are more than may stay, each with the number that may.
    for of_class in rows_by_class(labels):
        sizes = np.unique(parts[of_class], return_counts=True)[1]
        fair_size = max(np.sort(sizes)[-LARGE_GROUPS:][0], FEWEST_KEPT)
        for rows in _runs(of_class[has_company[of_class]], parts):
            # Shots with the very same features show nothing more, so they always become one.
            into[rows] = rows[_first_equal(features[rows])]
            if len(rows) > (kept := 1 if in_doubt[rows[0]] else fair_size):
                crowds.append((rows, kept))
    if crowds:
        room = _room(examples, np.concatenate([rows for rows, _ in crowds]))
        radius = np.where(in_doubt, ALIKE_IN_DOUBT, ALIKE) * room
        for rows, kept in crowds:
            into[rows[kept:]] = into[rows[_first_within(features[rows], radius[rows])[kept:]]]
    return into


def _room(examples: Supports, rows: np.ndarray) -> np.ndarray:
    """Return each example's distance to the nearest one of another label, if it is in `rows`."""
    features, labels = examples.features, examples.labels
    sample = even_sample(features, labels, MAX_COMPARED)
    others, room = torch.from_numpy(features[sample]).double(), np.full(len(labels), np.inf)
    for some in (rows[turn] for turn in turns(len(rows))):
        distances = torch.cdist(torch.from_numpy(features[some]).double(), others).numpy()
        room[some] = distances.min(1, where=labels[some, None] != labels[sample], initial=np.inf)
    return room


def _runs(rows: np.ndarray, parts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the given rows part by part, and no more at a time than may all be compared."""
    for members in rows_by_class(np.unique(parts[rows], return_inverse=True)[1]):
        for start in range(0, len(members), MAX_COMPARED):
            yield rows[members[start : start + MAX_COMPARED]]


def _first_equal(points: np.ndarray) -> list[int]:
    """Find the first point that equals each point. `np.unique` is slow on long rows."""
    first: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0.
    return [first.setdefault(point.tobytes(), row) for row, point in enumerate(points + 0)]


def _first_within(points: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Give each point a leader: an earlier leader within its radius, or else itself."""
    centred = torch.from_numpy(points - points[0]).double()
    leaders = np.full(len(points), -1)
    for turn in turns(len(points)):
        left = np.flatnonzero(leaders < 0)
        some = left[left < turn.stop]
        distances = torch.cdist(centred[some], centred[left]).fill_diagonal_(0).numpy()
        for row, is_near in zip(some, distances <= radius[left], strict=True):
            if leaders[row] < 0:
                leaders[left[is_near & (leaders[left] < 0)]] = row
    return leaders


def with_one_label_a_group(examples: Supports, beliefs: Beliefs) -> Beliefs:
    """Where a group has several labels, believe of all its shots what the likeliest one shows."""
    groups, labels = examples.groups, examples.labels
    is_wrong = probably_wrong(beliefs, labels)
    order = np.lexsort((-beliefs.quality(labels), is_wrong, ~examples.checked, groups))
    best = order[np.searchsorted(groups[order], groups)]
    keys = groups * (labels.max() + 1) + labels
    is_outvoted = (labels != labels[best]) & ~np.isin(keys, keys[examples.checked])
    return beliefs.replaced(is_outvoted, beliefs.take(best))
