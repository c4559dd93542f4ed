"""Parts for RNNP that share each point out among the centres.

Each takes `closeness`, [episodes, points, ways, queries], which is -squared distance /
temperature up to a constant per point, and the labels that the points inherit from their
parents, [episodes, points, ways, 1]. It returns weights that broadcast to the first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Assignment = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Soft:
    """Soft k-means, as in the paper."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        return closeness.softmax(2)


@dataclass(frozen=True)
class Hard:
    """Table 3: all of a point goes to its nearest centre."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        return torch.zeros_like(closeness).scatter_(2, closeness.max(2, keepdim=True).indices, 1)


@dataclass(frozen=True)
class Labelled:
    """Section 5.4: no clustering. Hybrids keep their parents' label, and the query has none."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        return inherited
