"""Putting an episode's points where the supports' mean is zero and their size is one."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rnnp.nets.prototypes import or_one, squared_norms, weighted_means

FAR = 100  # An offset is far if it exceeds this many times the largest mean deviation of a column.
MOST_ROWS = 20_000  # Enough to estimate the medians.


def far_offset(values: np.ndarray) -> np.ndarray:
    """Return an offset to subtract, [dim]: a column's median if it dwarfs all variation, else 0.

    Such an offset says nothing of an image, but it would swamp every cosine, and the precision
    of float32. No backbone's features have one, so they stay as they are.
    """
    values = values[:: len(values) // MOST_ROWS + 1]
    median = np.median(values, 0)
    deviation = np.abs(values - median).mean(0).max()
    return np.where(np.abs(median) > FAR * deviation, median, 0)


class Centred(NamedTuple):
    """Subtracts the supports' mean, and divides by their root mean squared distance from it."""

    # The true mean is `mean + remainder`, each [episodes, 1, dim]. Under a large offset, float32
    # rounds `mean` by more than the classes differ, and `remainder` holds that rounding error.
    mean: Tensor
    remainder: Tensor
    unit: Tensor  # [episodes, 1, 1]

    @classmethod
    def fit(cls, support: Tensor, present: Tensor) -> tuple[Self, Tensor]:
        """Return the frame, and the supports moved into it."""
        mean = weighted_means(support, present)
        support = support - mean
        remainder = weighted_means(support, present)
        support = support - remainder
        size = weighted_means(squared_norms(support).unsqueeze(-1), present)
        unit = or_one(size).sqrt()
        return cls(mean, remainder, unit), support / unit

    def __call__(self, points: Tensor) -> Tensor:
        return (points - self.mean).sub_(self.remainder).div_(self.unit)


class Normalised(NamedTuple):
    """L2-normalises points, subtracts the supports' mean, and L2-normalises them again."""

    centred: Centred

    @classmethod
    def fit(cls, support: Tensor, present: Tensor) -> tuple[Self, Tensor]:
        """Return the frame, and the supports moved into it."""
        centred, support = Centred.fit(directions(support), present)
        return cls(centred), directions(support)

    def __call__(self, points: Tensor) -> Tensor:
        return directions(self.centred(directions(points)))


def directions(points: Tensor) -> Tensor:
    """Scale each vector, [..., dim], to a length of 1, however small it is. Zero stays zero."""
    lengths = torch.linalg.vector_norm(points, dim=-1, keepdim=True)
    return points / or_one(lengths)
