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


def measure(task: Task) -> Geometry:
    """Both views follow from one product of the features, whatever their dimension."""
    supports = task.support.shape[1]
    present = task.present
    share = present / present.sum(1, keepdim=True)
    dots = torch.cat([task.support @ task.support.mT, task.query @ task.support.mT], 1)
    lengths = torch.cat([squared_norms(task.support), squared_norms(task.query)], 1).unsqueeze(-1)
    unit = (lengths[:, :supports] * share).sum(1, keepdim=True).clamp_min(1e-30)
    dots, lengths = dots / unit, lengths / unit

    raw, raw_lengths = _centred(dots, lengths, share)
    unit = (raw_lengths[:, :supports] * share).sum(1, keepdim=True) + SMALL
    raw, raw_lengths = raw / unit, raw_lengths / unit
    cosines = _cosines(*_centred(_cosines(dots, lengths), torch.ones_like(lengths), share))

    views = torch.stack([raw, cosines], 1) * present.mT.unsqueeze(1)
    between, query = views[:, :, :supports] * present.unsqueeze(1), views[:, :, supports:]
    diagonal = between.diagonal(dim1=2, dim2=3)
    own = diagonal.clone().unsqueeze(-1)
    diagonal.zero_()
    count = present.sum(1, keepdim=True).unsqueeze(1)
    pairs = (count * (count - 1)).clamp_min(1)
    deviation = torch.linalg.matrix_norm(between, keepdim=True) / pairs.sqrt() + 1e-3
    traits = (torch.cat([lengths, raw_lengths], -1) + 0.05).log().clamp_max(3)
    between = between / deviation
    neighbours = between[:, 1].clamp_min(0).square()
    return Geometry(
        between=between,
        neighbours=neighbours / (neighbours.sum(-1, keepdim=True) + 1),
        own=own / deviation,
        query=query / deviation,
        support_traits=traits[:, :supports],
        query_traits=traits[:, supports:],
        contrast=deviation.flatten(1),
    )


def _centred(dots: Tensor, lengths: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Move inner products, [episodes, points, supports], and lengths to the supports' mean."""
    with_mean = dots @ share
    supports_with_mean = with_mean[:, : share.shape[1]].mT
    mean_length = supports_with_mean @ share
    lengths = (lengths - 2 * with_mean + mean_length).clamp_min(0)
    return dots - with_mean - (supports_with_mean - mean_length), lengths


def _cosines(dots: Tensor, lengths: Tensor) -> Tensor:
    inverse = (lengths + SMALL).rsqrt()
    return dots * inverse * inverse[:, : dots.shape[-1]].mT
