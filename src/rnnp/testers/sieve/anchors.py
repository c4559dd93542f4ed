"""Comparing any points with the supports, in units that no backbone can change.

There are two *views* of the points, `Centred` and `Normalised`, and three *ridges* on them.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rnnp.nets.frame import Centred, Normalised
from rnnp.nets.kernel_ridge import cosine_kernel
from rnnp.nets.prototypes import squared_norms

VIEWS, RIDGES = 2, 3
# The ridges, in order. `sharp` follows single supports, and `smooth` averages wrong labels away;
# both have the cosine kernel. `local` is Gaussian, and tells apart classes that lie along a line.
SHARP_PENALTY, SMOOTH_PENALTY = 0.1, 1.5  # `local` has the first too.
BANDWIDTH = 1.5  # `local` is exp(-squared distance / (this * sqrt(spacing))).
COPY_DISTANCE = 0.2  # A squared distance. Unrelated supports are about 2 apart.
UNDERFLOW = -30  # Lower exponents make subnormal numbers, which are slow.


class Lengths(NamedTuple):
    """Squared lengths over the supports' mean one, each [episodes, points, 1]."""

    from_zero: Tensor
    from_mean: Tensor


class Compared(NamedTuple):
    """Some points, as the anchors see them."""

    views: list[Tensor]  # For each view, [episodes, points, dim].
    lengths: Lengths
    cosines: Tensor  # [episodes, points, anchors], in the normalised view.
    distances: Tensor  # [episodes, points, anchors]: squared, in the centred view.


class Anchors(NamedTuple):
    """The supports that every point is compared with, and the units that they set.

    They are all the supports of a small set, and a sample of a large one's.
    """

    centred: Centred
    normalised: Normalised
    views: Tensor  # [episodes, views, anchors, dim]; zero for padding.
    mean_square: Tensor  # [episodes, 1, 1]: of the supports' lengths from zero.
    lengths: Lengths
    # [episodes, views, 1, 1]: the root mean square of the inner products of different anchors.
    # It is about 1 / sqrt(the dimensions that they really use).
    contrast: Tensor
    spacing: Tensor  # [episodes, 1, 1]: the mean squared distance to the nearest other anchor.

    # [episodes, views, dim, axes]: directions at right angles, if the anchors are only a sample.
    axes: Tensor | None = None

    @torch.no_grad()
    def compare(self, points: Tensor) -> Compared:
        views = [frame(points).to(self.views) for frame in (self.centred, self.normalised)]
        dots, cosines = (v @ own.mT for v, own in zip(views, self.views.unbind(1), strict=True))
        lengths = lengths_of(points, self.mean_square, views[0])
        return Compared(views, lengths, cosines, distances_of(dots, lengths, self.lengths))

    def kernels(self, compared: Compared) -> tuple[Tensor, Tensor, Tensor]:
        """Return each ridge's kernel between the points and the anchors, and then the axes.

        Both kernels have the form `g(x) g(y) exp(s x . y)`, whose linear term is the product of
        the features `g(x) sqrt(s) x`. A sample of anchors would blur that term where the features
        vary little, so it is kept exactly along each axis.
        """
        cosine = cosine_kernel(compared.cosines)
        local = local_kernel(compared.distances, self.spacing)
        if self.axes is not None:
            raw, unit = map(torch.matmul, compared.views, self.axes.unbind(1))
            height = local_kernel(compared.lengths.from_mean, self.spacing)
            slope = (2 / (BANDWIDTH * self.spacing.sqrt())).sqrt()
            cosine = torch.cat([cosine, unit / math.sqrt(math.e)], -1)
            local = torch.cat([local, height * slope * raw], -1)
        return cosine, cosine, local


def lengths_of(points: Tensor, mean_square: Tensor, centred: Tensor) -> Lengths:
    least = torch.finfo(points.dtype).tiny
    from_zero = squared_norms(points).unsqueeze(-1) / mean_square.clamp_min(least)
    return Lengths(from_zero.to(centred), squared_norms(centred).unsqueeze(-1))


def distances_of(dots: Tensor, rows: Lengths, columns: Lengths) -> Tensor:
    return torch.sub(rows.from_mean, dots, alpha=2).add_(columns.from_mean.mT).clamp_min_(0)


def local_kernel(distances: Tensor, spacing: Tensor) -> Tensor:
    return (distances / (-BANDWIDTH * spacing.sqrt())).clamp_min_(UNDERFLOW).exp_()


def crowding(distances: Tensor, is_other: Tensor) -> tuple[Tensor, Tensor]:
    """Return each point's squared distance to the nearest other anchor, and its near-copies.

    Both are [episodes, points, 1]. The copies are the sum of exp(-distance / COPY_DISTANCE).
    """
    far = -UNDERFLOW * COPY_DISTANCE
    to_others = distances.clamp_max(far).masked_fill_(~is_other, far)
    nearest = to_others.amin(-1, keepdim=True)
    return nearest, to_others.div_(-COPY_DISTANCE).exp_().sum(-1, keepdim=True)


def neighbour_weights(similarities: Tensor) -> Tensor:
    """Turn a point's similarities to the other anchors into weights on the most similar ones."""
    weights = similarities.clamp_min(0).square_()
    return weights.div_(weights.sum(-1, keepdim=True) + 1)
