"""How strange the members of the classes usually are, by the examples and by the pile."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rnnp.estimator.neighbours import nearest

REJECTED = 0.05  # The share of the members whose chance is under a half.
FARTHEST = 2.5  # That limit lies within so many deviations of the median, whatever junk there is.
SLOPE = 2.0  # A point's log-odds change by this much for each deviation.
ONE_DEVIATION = float(torch.special.ndtr(torch.tensor(1.0)))  # The quantile that lies there.
UNFAIR = 0.25  # The pile's norm counts in full if only this share of its familiar rows are plain.
WALK = 8  # A walk through the pile takes so many steps, each to one of so many nearest rows.
MINGLED = 0.75  # A member's walk meets an example at least this often, relative to chance.


class Norm(NamedTuple):
    """How strange members are."""

    median: Tensor
    limit: Tensor  # The strangeness at which a point's chance is a half.
    deviation: Tensor

    @classmethod
    def of(cls, strangeness: Tensor, others: int = 0) -> Self:
        """Estimate it from the upper half of some members' strangeness.

        It is wider if few members have been seen, counting these and so many `others`.
        """
        median, count = strangeness.median(), len(strangeness) + others
        deviation = strangeness.quantile(ONE_DEVIATION) - median + 1 / count
        # A new member is stranger than the k-th of n members with a chance of 1 - k / (n + 1).
        limit = strangeness.quantile(min(1, (1 - REJECTED) * (count + 1) / count))
        limit = limit.minimum(median + FARTHEST * deviation)
        # Among very few, even the strangest is passed too often, so the limit moves out further.
        shortfall = max(0, 1 / count - REJECTED)
        return cls(median, limit + FARTHEST * deviation * shortfall, deviation)

    def log_odds(self, strangeness: Tensor) -> Tensor:
        return SLOPE * (self.limit - strangeness) / self.deviation

    @classmethod
    def with_pile(cls, of_examples: Tensor, of_pile: Tensor, is_mingled: Tensor) -> Self:
        """Widen the examples' norm towards that of a pile, as far as the examples are too typical.

        People tend to label the plainest rows first. Few of the pile's familiar rows are then as
        plain as the median example, where half would be if the examples were a fair sample. Rows
        that don't mingle with the examples may all be strangers, so each counts as half plain.
        """
        norm = cls.of(of_examples)
        wider = cls.of(of_pile[is_mingled], len(of_examples)) if is_mingled.any() else norm
        if wider.limit <= norm.limit:
            return norm
        plain = torch.where(is_mingled, of_pile < norm.median, 0.5)[of_pile < norm.limit]
        # Laplace's rule of succession keeps a small pile from showing much.
        as_plain = (plain.sum() + 1) / (len(plain) + 2)
        bias = (2 - as_plain / UNFAIR).clamp(0, 1).to(of_pile)
        return cls(*(own.lerp(other, bias) for own, other in zip(norm, wider, strict=True)))


def mingles(pile: Tensor, examples: Tensor, strangers: Tensor) -> Tensor:
    """Tell whether each row of the pile lies among the examples, and not among its own kind.

    By its strangeness alone, an unusual member looks like a stranger. But a random walk from it,
    neighbour by neighbour, soon meets an example, while a stranger's stays among strangers.
    """
    points, size = torch.cat([pile, strangers, examples]), len(pile)
    numbers = np.arange(len(points))
    steps = nearest(pile, points, min(WALK, len(points) - 1), numbers[:size], numbers)
    # These are the chances of having met an example: from each row, and if every step were random.
    met = (numbers >= size + len(strangers)).astype(float)
    by_chance = 0.0
    for _ in range(WALK):
        met[:size] = met[steps].mean(1)
        by_chance = (len(examples) + size * by_chance) / len(points)
    return torch.from_numpy(met[:size] > MINGLED * by_chance)
