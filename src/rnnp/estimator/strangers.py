"""The one score for strangers, and the chance that it gives a point of being of any class.

A point's *strangeness* is the logarithm of its distance to the nearest class mean, or to an example
if that is much nearer. It is lowered for a point that is far from everything, as a blurred photo
is, and raised for one that is near a known stranger. The examples, each judged by the others, then
show how much strangeness is usual for a member.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rnnp.defaults import MAX_COMPARED
from rnnp.estimator.beliefs import is_alone
from rnnp.estimator.norm import Norm, mingles
from rnnp.nets.frame import directions
from rnnp.nets.prototypes import or_one, squared_distances, squared_norms
from rnnp.nets.samples import even_sample, turns

# A point's distance to a class mean counts as at most so many times that to its nearest example,
# so that a rare look of a class is not taken for a stranger.
RARE_LOOK = 1.5
COPY = 0.25  # Rows are twins within this share of the usual squared distance to a class mean.
FEW = 10  # With so many known strangers, the distance to them gets half its weight.
RESOLUTION = 1e-5  # Added to a squared distance, as a share of the examples' variance.


class Strangeness(NamedTuple):
    """Scores points that `placed` has prepared. `Strangeness.fit` also judges the examples."""

    members: Tensor  # [members, dim]
    strangers: Tensor  # [strangers, dim]
    means: Tensor  # [classes, dim]
    sizes: Tensor  # [classes]
    allowances: Tensor  # [classes]: how much stranger than usual each one's members are.
    centre: Tensor  # [1, dim]: the mean of the means.
    variance: Tensor  # The members' mean squared distance from it.
    norm: Norm

    @classmethod
    def fit(
        cls,
        points: Tensor,
        classes: np.ndarray,
        groups: np.ndarray,
        checked: np.ndarray,
        strangers: Tensor,
        pile: Tensor,
    ) -> tuple[Self, Tensor]:
        """Learn from the examples, and return the log-odds that each is a member, by the others.

        `classes` has the class that each is believed to be of, or -1 for none.
        """
        is_member = classes >= 0 if (classes >= 0).any() else np.ones(len(classes), bool)
        rows = np.flatnonzero(is_member)
        # The checked examples are sampled as one more class, since each may show a rare look.
        kinds = np.where(checked[rows], 0, classes[rows] + 2)
        members = rows[even_sample(points[rows].numpy(), kinds, MAX_COMPARED)]
        own = torch.from_numpy(np.unique(classes[rows], return_inverse=True)[1])
        spreads = squared_norms(points[rows] - _means(points[rows], own)[own])
        variance = or_one(squared_norms(points[rows] - points[rows].mean(0)).mean())
        radius = float(COPY * spreads[spreads > 0].median().nan_to_num() + RESOLUTION * variance)
        nearest, twins = _nearest_other(points, members, groups, radius)

        # A *thing* is an example with its twins. It counts once, and is held out as one.
        _, firsts, numbers = np.unique(np.c_[twins[rows], own], True, True, axis=0)
        thing = torch.from_numpy(numbers.ravel())
        things, of_thing = _means(points[rows], thing), own[firsts]
        means, sizes = _means(things, of_thing), of_thing.bincount().to(points)
        known = strangers[
            even_sample(strangers.numpy(), np.zeros(len(strangers), int), MAX_COMPARED)
        ]
        # A stranger that is a copy of an example contradicts its label, and shows nothing.
        known = known[squared_distances(points[members], known).amin(0) > radius]
        centre, zero = means.mean(0, keepdim=True), points.new_zeros(())
        parts = points[members], known, means, sizes, 0 * sizes, centre, variance
        scorer = cls(*parts, Norm(zero, zero, zero))

        label = torch.full((len(points),), -1).index_put_((torch.from_numpy(rows),), own)
        to_own = points.new_zeros(len(points))
        to_own[rows] = _to_the_rest(points[rows], things[thing], means[own], sizes[own])
        to_mean, closest = scorer._nearest_means(points, label, to_own)
        # The norm is read from the distances to the means alone. Examples that resemble each other,
        # as crops of one photo do, are nearer to each other than a new member is to any of them.
        distances = torch.cat([to_mean, to_mean.minimum(RARE_LOOK * nearest)], 1)
        scores = torch.cat([scorer._score(points[t], distances[t]) for t in turns(len(points))])

        # The only thing of a class was compared with other classes, as a stranger would be. That
        # gives too wide a norm, but if most things are alone, the rest are too few to give one.
        is_only_thing = is_alone(of_thing.numpy())
        shows_norm = ~is_only_thing | (is_only_thing.mean() > 0.5)
        rows, own = rows[firsts][shows_norm], of_thing[shows_norm]
        fair, typical = _fair_sample(points[rows], own)
        excess = scores[:, 0] - scores[rows[fair], 0].median()
        totals = torch.zeros_like(sizes).index_add_(0, own, excess[rows])
        deviation = Norm.of((excess[rows] - (totals / sizes)[own])[fair]).deviation
        allowance = partial(_allowance, deviation=deviation, typical_size=typical)
        is_own = 1 * (closest == label)
        allowed = allowance(totals[closest] - excess * is_own, sizes[closest] - is_own)
        by_means, of_examples = scores.T - allowed
        scorer = scorer._replace(allowances=allowance(totals, sizes))
        is_mingled = _mingles_as_things(pile, things, known, radius)
        norm = Norm.with_pile(by_means[rows[fair]], scorer.of(pile), is_mingled)
        return scorer._replace(norm=norm), norm.log_odds(of_examples)

    def of(self, points: Tensor) -> Tensor:
        """Return the strangeness of each of [points, dim], none of which is an example."""
        nearest = squared_distances(points, self.members).amin(1, keepdim=True)
        to_mean, closest = self._to_means(points).min(1)
        distances = to_mean[:, None].minimum(RARE_LOOK * nearest)
        return self._score(points, distances)[:, 0] - self.allowances[closest]

    def log_odds(self, points: Tensor) -> Tensor:
        """Return the log-odds that each of [points, dim] is of any of the classes."""
        return self.norm.log_odds(self.of(points))

    def _to_means(self, points: Tensor) -> Tensor:
        """Return the squared distances to the means, less what each mean's own error adds."""
        return squared_distances(points, self.means) * self.sizes / (self.sizes + 1)

    def _nearest_means(
        self, points: Tensor, label: Tensor, to_own: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each example's distance to the nearest mean, [points, 1], and that mean's class.

        `to_own` takes the place of the distance to the mean of its `label`, which it is part of.
        """
        to_mean, closest = points.new_empty(len(points), 1), torch.empty_like(label)
        for turn in turns(len(points)):
            is_own = label[turn, None] == torch.arange(len(self.sizes))
            distances = torch.where(is_own, to_own[turn, None], self._to_means(points[turn]))
            to_mean[turn, 0], closest[turn] = distances.min(1)
        # If there is only one thing, no mean is left to measure it against.
        return torch.where(to_mean.isfinite(), to_mean, self.variance), closest

    def _score(self, points: Tensor, distances: Tensor) -> Tensor:
        """Turn squared `distances`, [points, any number], into strangeness before any allowance."""
        least = RESOLUTION * self.variance
        remoteness = squared_distances(points, self.centre) + self.variance
        strangeness = ((distances + least) / remoteness).log()
        if count := len(self.strangers):
            to_stranger = squared_distances(points, self.strangers).amin(1, keepdim=True) + least
            strangeness = strangeness - count / (count + FEW) * (to_stranger / remoteness).log()
        return strangeness


def placed(features: Tensor, views: Sequence[int]) -> Tensor:
    """Put each view at unit length, with the logarithm of its length as one more column.

    Features are not centred, because a stranger also lacks what the classes share. The length
    matters only in few dimensions, where a direction says little.
    """
    blocks, info = features.split(list(views), -1), torch.finfo(features.dtype)
    lengths = [squared_norms(block).clamp_min(info.tiny).log()[:, None] / 2 for block in blocks]
    return torch.cat([*map(directions, blocks), *lengths], 1)


def _means(points: Tensor, numbers: Tensor) -> Tensor:
    sizes = numbers.bincount()
    sums = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, numbers, points)
    return sums / sizes[:, None]


def _to_the_rest(points: Tensor, things: Tensor, means: Tensor, sizes: Tensor) -> Tensor:
    """Measure as `_to_means` does, from each point to its class's mean without its own thing.

    Each argument has a row for each point. The only thing of a class is infinitely far.
    """
    others = (sizes[:, None] * means - things) / (sizes[:, None] - 1)
    return (squared_norms(points - others) * (1 - 1 / sizes)).nan_to_num(torch.inf, torch.inf)


def _fair_sample(points: Tensor, classes: Tensor) -> tuple[np.ndarray, Tensor]:
    """Return rows of which no class has more than the typical size, and that size.

    A large, tight class would otherwise set the norm, and every other would look like a catch-all.
    """
    sizes = classes.unique(return_counts=True)[1]
    typical = sizes.log().mean().exp().round()
    return even_sample(points.numpy(), classes.numpy(), int(sizes.minimum(typical).sum())), typical


def _allowance(total: Tensor, size: Tensor, deviation: Tensor, typical_size: Tensor) -> Tensor:
    """Return how much stranger than usual a class's members may be, from their `total` excess.

    A class is allowed its mean excess, less what chance explains in a class of at least the typical
    size. One that is far stranger than the rest varies more, and gets twice.
    """
    size = size.clamp_min(1)
    # The members were measured against each other, so two of them give only one distance.
    excess = total / size * (size - 1).clamp_min(1) / size
    beyond_luck = excess - deviation * size.sqrt() / size.maximum(typical_size)
    return beyond_luck.maximum(2 * (excess - deviation)).clamp_min(0)


def _mingles_as_things(pile: Tensor, things: Tensor, strangers: Tensor, radius: float) -> Tensor:
    """Ask `mingles` about one of each set of twins, since a walk would never leave a burst."""
    if not len(pile):
        return torch.zeros(0, dtype=torch.bool)
    rows = np.arange(len(pile))
    firsts, thing = np.unique(_nearest_other(pile, rows, rows, radius)[1], return_inverse=True)
    return mingles(pile[firsts], things, strangers)[thing]


def _nearest_other(
    points: Tensor, members: np.ndarray, groups: np.ndarray, radius: float
) -> tuple[Tensor, np.ndarray]:
    """Return each point's squared distance to the nearest of the rows `members` that is no twin.

    Twins are of one group, or within `radius`. Each point's first twin, or itself, comes second.
    """
    nearest, twins = points.new_empty(len(points), 1), np.arange(len(points))
    centre, has_groups = points[members].mean(0), len(np.unique(groups)) < len(groups)
    compared = points[members] - centre  # Measuring from here keeps float32 exact enough.
    lengths = squared_norms(compared)
    for turn in turns(len(points)):
        own = points[turn] - centre
        without_own = torch.addmm(lengths, own, compared.T, alpha=-2)
        distances = without_own.add_(squared_norms(own)[:, None]).numpy()
        is_twin = distances <= radius
        if has_groups:
            is_twin |= groups[turn, None] == groups[members]
        twins[turn] = np.where(is_twin.any(1), members[is_twin.argmax(1)], twins[turn])
        distances[is_twin] = np.inf
        nearest[turn, 0] = torch.from_numpy(distances.min(1))
    return nearest, twins
