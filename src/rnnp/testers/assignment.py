"""Parts for RNNP that share each point out among the centres."""

from dataclasses import dataclass

import torch
from torch import Tensor


class Assignment:
    """Decides how much of each point goes to each centre."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        """Return each point's weight in each centre, in a shape that broadcasts to `closeness`.

        Args:
            closeness: [episodes, points, ways, queries]. It is minus the squared distance over
                the temperature, plus a number that is the same for all of a point's centres.
            inherited: [episodes, points, ways, 1], the labels that points get from their parents.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Soft(Assignment):
    """Shares each point out by a softmax. This is the RNNP paper's soft k-means."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        return closeness.softmax(2)


@dataclass(frozen=True)
class Hard(Assignment):
    """Gives all of a point to its nearest centre (the paper's Table 3)."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        return torch.zeros_like(closeness).scatter_(2, closeness.max(2, keepdim=True).indices, 1)


@dataclass(frozen=True)
class Labelled(Assignment):
    """Keeps each hybrid in its parents' class, and the query in none (the paper's Section 5.4)."""

    def __call__(self, closeness: Tensor, inherited: Tensor) -> Tensor:
        return inherited
