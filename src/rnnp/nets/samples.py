"""Taking a large labelled set in parts. An even sample doesn't depend on the order of its rows."""

import numpy as np
import torch
from torch import Tensor

ROWS_PER_TURN = 1024  # More take memory; fewer take time.


def turns(count: int) -> list[slice]:
    """Cut `count` rows into runs, so that arrays with a column for each class stay small."""
    return [slice(start, start + ROWS_PER_TURN) for start in range(0, count, ROWS_PER_TURN)]


def evenly_spaced(count: int, points: Tensor) -> Tensor:
    """Up to `count` evenly spaced rows of [episodes, points, ...]."""
    total = points.shape[1]
    rows = torch.arange(count, device=points.device) * total // count
    return points if total <= count else points[:, rows]


def places_in_class(points: np.ndarray, labels: np.ndarray, seed: int = 0) -> np.ndarray:
    """[rows]: each row's place, from 0, in a shuffle of the rows that have its label."""
    by_value = np.lexsort((points.sum(1), labels))
    shuffled = np.random.default_rng(seed).permutation(by_value)
    order = shuffled[labels[shuffled].argsort(kind="stable")]
    places = np.empty(len(labels), int)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


def even_sample(points: np.ndarray, labels: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """The numbers of up to `count` rows, in rising order. The classes take turns to give one."""
    if len(labels) <= count:
        return np.arange(len(labels))
    return np.sort(np.lexsort((labels, places_in_class(points, labels, seed)))[:count])


def rows_by_class(labels: np.ndarray, ways: int = 0) -> list[np.ndarray]:
    """The numbers of each class's rows, in rising order, for at least `ways` classes."""
    return np.split(
        labels.argsort(kind="stable"), np.bincount(labels, minlength=ways).cumsum()[:-1]
    )
