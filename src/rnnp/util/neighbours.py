"""Approximate nearest neighbours, in a time that is nearly linear in the number of points."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd, row_norms

MOST_COMPARED = 5000  # A search among up to this many known points is exact.
SHARE = 0.65  # Each half of a larger set keeps this share of it, so that the halves overlap.
SAMPLE, AT_A_TIME = 1000, 1024


def neighbourhoods(
    points: np.ndarray, known: np.ndarray, most: int | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some rows of `points`, and the rows of `known` to compare them with, by cosine.

    Each point comes once. A set of more than `most` is halved again and again, across the direction
    in which it varies most. A near copy is then seldom missed, but a distant neighbour may be.
    """
    pending = [(np.arange(len(points)), np.arange(len(known)))]
    while pending:
        ours, theirs = pending.pop()
        if len(theirs) <= (most or MOST_COMPARED) or not len(ours):
            yield from ((some, theirs) for some in _in_turns(ours))
            continue
        sample = normalize(known[theirs[:: len(theirs) // SAMPLE + 1]])
        direction = randomized_svd(sample - sample.mean(0), 1, n_iter=2, random_state=0)[2][0]
        places = _along(direction, known, theirs)
        is_low = _along(direction, points, ours) <= np.median(places)
        order, kept = theirs[places.argsort(kind="stable")], int(SHARE * len(theirs))
        pending += (ours[is_low], np.sort(order[:kept])), (ours[~is_low], np.sort(order[-kept:]))


def nearest_pairs(points: np.ndarray, count: int) -> np.ndarray:
    """Pair each point with its `count` nearest others by cosine. Return distinct [pairs, 2]."""
    directions = torch.nn.functional.normalize(torch.from_numpy(points).flatten(1))
    keys = []
    for ours, theirs in neighbourhoods(directions.numpy(), directions.numpy()):
        cosines = directions[ours] @ directions[theirs].T
        near = theirs[cosines.topk(min(count + 1, len(theirs)), sorted=False).indices.numpy()]
        first, second = np.minimum(ours[:, None], near), np.maximum(ours[:, None], near)
        keys.append((first * len(points) + second)[first != second])
    return np.stack(np.divmod(np.unique(np.concatenate(keys)), len(points)), 1)


def components(count: int, links: ArrayLike) -> np.ndarray:
    """Give each of `count` rows a number, from 0, shared by all that a chain of links connects."""
    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _in_turns(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + AT_A_TIME] for start in range(0, len(rows), AT_A_TIME))


def _along(direction: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return those rows' cosines with the direction, without copying all of them at once."""
    parts = (points[some] for some in _in_turns(rows))
    return np.concatenate([part @ direction / row_norms(part).clip(1e-30) for part in parts])
