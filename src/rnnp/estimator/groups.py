"""Keeping several shots of one thing from counting as many examples.

A group is often a guess, so nothing is thrown away on its word alone. Its shots are merged only
where they are nearer to each other than to any other class, so that the tester loses little by it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from scipy.sparse import coo_array

from rnnp.defaults import MAX_COMPARED
from rnnp.estimator.beliefs import Beliefs, is_alone, probably_wrong
from rnnp.estimator.copies import first_copies
from rnnp.nets.prototypes import squared_distances
from rnnp.nets.samples import even_sample, rows_by_class, turns

ALIKE = 0.75  # Shots merge within this share of their distance to the nearest of another label.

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
    outside = of_whole.take(whole.of_example)
    in_company = np.flatnonzero(~is_alone(parts))
    to_rival, to_classmate = nearest_outside(examples.features, labels, parts, in_company)
    # Most groups of a class lie right beside another class if they are places, such as fixed
    # cameras, and not things. Their shots are then the only evidence of what sets the class apart.
    is_of_a_thing = _are_few((to_rival < ALIKE * to_classmate)[first], labels[first])[labels]
    shots = _thinned(examples.features, _runs(in_company, parts), ALIKE * to_rival * is_of_a_thing)
    if (shots == parts).all():
        return whole, fitted, outside

    supports = examples.merged(shots)
    fitted, of_supports = judge(supports)
    inside = of_supports.take(supports.of_example)
    # Half of a class can't be wrong. If it seems so, the groups were a poor guess.
    is_wrong = probably_wrong(of_whole, whole.labels)
    is_credible = is_of_a_thing & _are_few(is_wrong, whole.labels)[labels]
    had_company = np.isin(parts, parts[shots != parts])
    was_flattered = had_company & is_credible & (outside.quality(labels) < inside.quality(labels))
    beliefs = inside.replaced(was_flattered & ~probably_wrong(inside, labels), outside)
    return supports, fitted, beliefs


def _are_few(mask: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Tell for each class whether `mask` is true for under half of it."""
    return np.bincount(labels, mask) < np.bincount(labels) / 2


def _thinned(features: np.ndarray, runs: Iterator[np.ndarray], radius: np.ndarray) -> np.ndarray:
    """Return the first row among the shots that each example is merged with, or its own."""
    into = np.arange(len(features))
    for rows in runs:
        # Sorted by their features, the shots merge alike in whatever order they came.
        in_order = rows[np.argsort(features[rows].sum(1), kind="stable")]
        shots = features[in_order]
        # Shots with the very same features show nothing more, so they always become one.
        leaders = _first_within(shots, radius[in_order])[first_copies(shots)]
        first = np.full(len(rows), len(features))
        np.minimum.at(first, leaders, in_order)
        into[in_order] = first[leaders]
    return into


def nearest_outside(
    features: np.ndarray, labels: np.ndarray, parts: np.ndarray, measured: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Measure from each row to the nearest of another label, and to a classmate in another part.

    Rows that are not in `measured` get zeros.
    """
    sample = even_sample(features, labels, MAX_COMPARED) if len(measured) else measured
    others, found = torch.from_numpy(features[sample]), np.zeros((2, len(labels)))
    for rows in (measured[turn] for turn in turns(len(measured))):
        squares = squared_distances(others, torch.from_numpy(features[rows])).T
        is_rival, is_outside = (each[rows, None] != each[sample] for each in (labels, parts))
        for least, mask in zip(found, (is_rival, is_outside & ~is_rival), strict=True):
            far = torch.finfo(squares.dtype).max
            least[rows] = squares.where(torch.from_numpy(mask), far).amin(1).sqrt()
    return found[0], found[1]


def _runs(rows: np.ndarray, parts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the given rows part by part, and no more at a time than may all be compared."""
    for members in rows_by_class(np.unique(parts[rows], return_inverse=True)[1]):
        for start in range(0, len(members), MAX_COMPARED):
            yield rows[members[start : start + MAX_COMPARED]]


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
