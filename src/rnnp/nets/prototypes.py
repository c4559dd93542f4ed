"""The equations that nearest-prototype methods share."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

TINY = 1e-12


def weighted_means(points: Tensor, weights: Tensor) -> Tensor:
    """Average the points, [..., points, dim], by [..., points, ways], into [..., ways, dim]."""
    return (weights / weights.sum(-2, keepdim=True).clamp_min(TINY)).mT @ points


def squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    """Return each point's squared distance to each centre, as [..., points, centres]."""
    # Measuring from the centres' mean keeps float32 exact enough far from the origin.
    origin = centres.detach().mean(-2, keepdim=True)
    points, centres = points - origin, centres - origin
    lengths = squared_norms(centres).unsqueeze(-1) + squared_norms(points).unsqueeze(-2)
    # With few centres, this order of the product is three times as fast as its transpose.
    return torch.sub(lengths, centres @ points.mT, alpha=2).clamp_min(0).mT


def held_out_distances(points: Tensor, weights: Tensor) -> Tensor:
    """Return each point's squared distances to the weighted means of the *other* points.

    They are [..., points, ways]. A distance is infinite where a class has no other point.
    """
    total = weights.sum(-2, keepdim=True)
    distances = squared_distances(points, weighted_means(points, weights))
    # Taking a point out moves a mean straight away from it.
    return torch.where(total > weights, distances * (total / (total - weights)).square(), torch.inf)


def squared_norms(points: Tensor) -> Tensor:
    """Return the squared length of each vector in [..., dim]."""
    return torch.linalg.vector_norm(points, dim=-1).square()


def cosines(points: Tensor, others: Tensor) -> Tensor:
    """Return each point's cosine with each of the others, as [..., points, others]."""
    return normalize(points, dim=-1) @ normalize(others, dim=-1).mT


def or_one(sizes: Tensor) -> Tensor:
    """Replace each size that isn't positive by 1, so that it is safe to divide by."""
    return torch.where(sizes > 0, sizes, 1)
