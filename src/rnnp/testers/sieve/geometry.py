"""All that Sieve sees of an episode: similarities, in units that no backbone can change."""

from typing import NamedTuple

import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.nets.prototypes import squared_norms

VIEWS = 2  # The raw geometry and the normalised one.
POINT_TRAITS = 2
SMALL = 1e-6


class Geometry(NamedTuple):
    """Inner products about the supports' mean, over their deviation between different supports."""

    between: Tensor  # [episodes, views, supports, supports]; zero on the diagonal and for padding.
    own: Tensor  # [episodes, views, supports, 1]: that diagonal.
    query: Tensor  # [episodes, views, queries, supports]
    neighbours: Tensor  # [episodes, supports, supports]: weights on the most similar others.
    support_traits: Tensor  # [episodes, supports, POINT_TRAITS]
    query_traits: Tensor  # [episodes, queries, POINT_TRAITS]
    contrast: Tensor  # [episodes, views]: the deviation over the mean squared length.


@torch.no_grad()
def measure(task: Task) -> Geometry:
    """The arrays grow with the square of the supports, so the work is done in place."""
    supports = task.support.shape[1]
    present = task.present
    views, lengths = _views(task)
    views.mul_(present.mT.unsqueeze(1))
    between, query = views[:, :, :supports].mul_(present.unsqueeze(1)), views[:, :, supports:]
    diagonal = between.diagonal(dim1=2, dim2=3)
    own = diagonal.clone().unsqueeze(-1)
    diagonal.zero_()
    count = present.sum(1, keepdim=True).unsqueeze(1)
    pairs = (count * (count - 1)).clamp_min(1)
    deviation = torch.linalg.matrix_norm(between, keepdim=True) / pairs.sqrt() + 1e-3
    views.div_(deviation)
    neighbours = between[:, 1].clamp_min(0).square_()
    traits = (lengths + 0.05).log().clamp_max(3)
    return Geometry(
        between=between,
        own=own / deviation,
        query=query,
        neighbours=neighbours.div_(neighbours.sum(-1, keepdim=True) + 1),
        support_traits=traits[:, :supports],
        query_traits=traits[:, supports:],
        contrast=deviation.flatten(1),
    )


def _views(task: Task) -> tuple[Tensor, Tensor]:
    """Both views of all points, from one product of the features, and two squared lengths each."""
    supports = task.support.shape[1]
    share = task.present / task.present.sum(1, keepdim=True)
    dots = torch.cat([task.support @ task.support.mT, task.query @ task.support.mT], 1)
    lengths = torch.cat([squared_norms(task.support), squared_norms(task.query)], 1).unsqueeze(-1)
    unit = (lengths[:, :supports] * share).sum(1, keepdim=True).clamp_min(1e-30)
    lengths = lengths / unit
    views = dots.div_(unit).unsqueeze(1).repeat(1, VIEWS, 1, 1)
    raw, normalised = views.unbind(1)

    raw_lengths = _centre(raw, lengths, share)
    unit = (raw_lengths[:, :supports] * share).sum(1, keepdim=True) + SMALL
    raw.div_(unit)
    _make_cosines(normalised, lengths)
    _make_cosines(normalised, _centre(normalised, torch.ones_like(lengths), share))
    return views, torch.cat([lengths, raw_lengths / unit], -1)


def _centre(dots: Tensor, lengths: Tensor, share: Tensor) -> Tensor:
    """Move `dots`, [episodes, points, supports], to the supports' mean. Return the new lengths."""
    with_mean = dots @ share
    supports_with_mean = with_mean[:, : share.shape[1]].mT
    mean_length = supports_with_mean @ share
    dots.sub_(with_mean).sub_(supports_with_mean - mean_length)
    return (lengths - 2 * with_mean + mean_length).clamp_min(0)


def _make_cosines(dots: Tensor, lengths: Tensor) -> None:
    inverse = (lengths + SMALL).rsqrt()
    dots.mul_(inverse).mul_(inverse[:, : dots.shape[-1]].mT)
