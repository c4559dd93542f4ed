"""Sampling a large labelled set, or taking it in parts."""

import numpy as np
import torch
from torch import Tensor

ROWS_PER_TURN = 1024  # Longer turns take more memory, and shorter ones more time.


def turns(count: int) -> list[slice]:
    """Cut `count` rows into runs, so that arrays with a column for each class stay small."""
    return [slice(start, start + ROWS_PER_TURN) for start in range(0, count, ROWS_PER_TURN)]


def evenly_spaced(count: int, points: Tensor) -> Tensor:
    """Take up to `count` evenly spaced rows of [episodes, points, ...]."""
    total = points.shape[1]
    rows = torch.arange(count, device=points.device) * total // count
    return points if total <= count else points[:, rows]


def even_sample(points: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Pick up to `count` rows, as evenly from the classes as their sizes allow, in rising order.

    The choice depends on the rows' values, and not on their order.
    """
    if len(labels) <= count:
        return np.arange(len(labels))
    shuffled = np.random.default_rng(0).permutation(np.lexsort((points.sum(1), labels)))
    places = np.empty(len(labels), int)  # Each row's place in the shuffle of its own class.
    places[shuffled] = count_earlier(labels[shuffled])
    return np.sort(np.lexsort((labels, places))[:count])


def count_earlier(values: np.ndarray) -> np.ndarray:
    """Count, for each entry of [..., columns], how many equal ones come before it in its row."""
    order = values.argsort(-1, kind="stable")
    ordered = np.take_along_axis(values, order, -1)
    position = np.arange(values.shape[-1])
    starts_run = np.diff(ordered, prepend=ordered[..., :1] - 1) != 0
    within_run = position - np.maximum.accumulate(starts_run * position, -1)
    return np.take_along_axis(within_run, order.argsort(-1), -1)


def rows_by_class(labels: np.ndarray) -> list[np.ndarray]:
    """List the numbers of each class's rows, in rising order."""
    return np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
