"""Passes RNNP's centres through FEAT's adapter, using only inner products of the images.

For centres c, the adapter gives `gain * h / sqrt(|h|^2 / dim + eps) + bias`, where

    h_n = residual(c_n) + sum over m of attention[n, m] * value(c_m),
    attention[n] = softmax over m of c_n . key(c_m).

A centre is a mix of images. Since `key`, `residual` and `value` are affine, a centre's key is the
same mix of those images' keys, and so on. So each image is projected only once. Each h is then a
mix of the images' residuals and values, and distances to it follow from their inner products.
"""

import copy
import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.linalg import vecdot

from rnnp.episode import Adapter
from rnnp.nets.adapter import SetAttention
from rnnp.nets.prototypes import squared_norms
from rnnp.testers.rnnp.spaces import (
    Closeness,
    Frame,
    Gram,
    Means,
    Space,
    in_columns,
    mixed,
    query_columns,
    weighted_sum,
)


class Projections(NamedTuple):
    """The values that are computed once for each image. Each shape below is that of one image."""

    key: Tensor  # [dim]
    parts: Tensor  # [2, dim]: its residual and its value, each less its mean.
    score: Tensor  # []: its product with its key.
    norm: Tensor  # []: its squared distance from the bias.
    reach: Tensor  # [2]: the products of its offset from the bias with its parts times the gain.
    squares: Tensor  # [2, 2, 2]: its parts' products with each other, plain and times the gain.


class Projector:
    """Makes `Projections` for FEAT's adapter, whose four matrices it multiplies into two."""

    def __init__(self, adapter: SetAttention) -> None:
        self.adapter, self.gain, self.bias = adapter, adapter.norm.weight, adapter.norm.bias
        self._to_key = adapter.key.weight.T @ adapter.query.weight / math.sqrt(len(self.gain))
        self._to_value = _centred(adapter.value.weight.T @ adapter.output.weight.T)
        self._known: tuple[tuple[Tensor, Projections], ...] = ()

    @classmethod
    def of(cls, adapt: Adapter) -> "Projector | None":
        """Make a projector for FEAT's adapter. Return None for another, or if dropout is on."""
        if type(adapt) is SetAttention and not adapt.training:
            return cls(adapt)
        return adapt if isinstance(adapt, Projector) else None

    def __call__(self, prototypes: Tensor) -> Tensor:
        return self.adapter(prototypes)

    def knowing(self, *known: tuple[Tensor, Projections]) -> Self:
        """Return a copy that reuses these projections when it is given the same tensor objects."""
        other = copy.copy(self)
        other._known = known
        return other

    def project(self, images: Tensor) -> Projections:
        """Project images, [..., dim], unless their projections are known already."""
        for tensor, projections in self._known:
            if tensor is images:
                return projections
        key, offset = images @ self._to_key, images - self.bias
        value = (images @ self._to_value).add_(_centred(self.adapter.output.bias))
        parts = torch.stack([_centred(images), value], -2)
        weights = torch.stack([torch.ones_like(self.gain), self.gain.square()], -1)
        return Projections(
            key,
            parts,
            score=vecdot(images, key),
            norm=squared_norms(offset),
            reach=(offset.unsqueeze(-2) * parts) @ self.gain,
            squares=(parts.unsqueeze(-2) * parts.unsqueeze(-3)) @ weights,
        )


def suits_products(vectors: int, dim: int) -> bool:
    """Tell whether `AdaptedProducts` is quicker than forming the centres.

    It works with two parts for each of the `vectors`, where a centre has `dim` numbers.
    """
    return 2 * vectors <= dim


class AdaptedProducts(Space):
    """Measures points against adapted centres, without forming those centres.

    It takes the layer norm's bias as the origin, so that a centre is a multiple of gain * h.
    """

    def __init__(self, basis: Tensor, query: Tensor, frame: Frame, projector: Projector) -> None:
        of_basis, of_query = projector.project(basis), projector.project(query)
        self.dim, self.eps = basis.shape[-1], projector.adapter.norm.eps
        self.temperature = frame.unit.square().unsqueeze(-1)
        self.basis_norms = of_basis.norm / self.temperature[..., 0, 0]
        self.query_norms = of_query.norm / self.temperature[..., 0, 0]

        gain, bias, keys = projector.gain, projector.bias, of_basis.key
        basis_parts, query_parts = of_basis.parts.flatten(1, 2), of_query.parts.flatten(1, 2)
        gained = basis_parts * gain

        def with_parts(vectors: Tensor) -> tuple[Tensor, Tensor]:
            """Return the products of `vectors` with the basis's parts, and with the queries'."""
            by_query = (vectors @ query_parts.mT).unflatten(2, (query.shape[1], 2))
            return vectors @ basis_parts.mT, in_columns(by_query.transpose(1, 2))

        self.keys = Gram(
            basis @ keys.mT,
            query_columns(basis @ of_query.key.mT),
            query_columns(keys @ query.mT),
            in_columns(of_query.score[..., None, None]),
        )
        self.reach = Gram(
            *with_parts((basis - bias) * gain),
            query_columns(gained @ query.mT - (gained @ bias).unsqueeze(-1)),
            in_columns(of_query.reach.unsqueeze(-1)),
        )
        plain_squares, gained_squares = in_columns(of_query.squares).unbind(3)
        self.plain = Square(*with_parts(basis_parts), plain_squares)
        self.gained = Square(*with_parts(gained * gain), gained_squares)

    def closeness(self, means: Means) -> Closeness:
        h = self._attend(means)
        scale = (self.plain(h).clamp_min(0) / self.dim + self.eps).rsqrt()
        norms = self.gained(h) * scale.square() / self.temperature
        scale = 2 * scale / self.temperature
        return Closeness(*(torch.addcmul(-norms, dots, scale) for dots in self.reach.dots(h)))

    def _attend(self, means: Means) -> Means:
        """Apply the attention, and return each h as weights on the images' residuals and values."""
        on_basis, on_query = means
        basis_dots, query_dots = self.keys.dots(means)
        scores = torch.einsum("ebnq,ebmq->enmq", on_basis, basis_dots)
        if on_query is not None:
            scores = torch.addcmul(scores, on_query.transpose(1, 2), query_dots)
        attention = scores.softmax(2)

        def with_values(weights: Tensor) -> Tensor:
            on_values = torch.einsum("enmq,ebmq->ebnq", attention, weights)
            return torch.stack([weights, on_values], 2).flatten(1, 2)

        return Means(with_values(on_basis), None if on_query is None else with_values(on_query))


class Square:
    """Computes the squared length of a mix, from the inner products of the vectors in it.

    The arguments are a `Gram`'s. Its `query_basis` is not needed, since it mirrors `basis_query`.
    """

    def __init__(self, basis_basis: Tensor, basis_query: Tensor, query_query: Tensor) -> None:
        self.basis_basis, self.twice_cross = basis_basis, 2 * basis_query
        self.query_query = query_query.unsqueeze(3)

    def __call__(self, means: Means) -> Tensor:
        on_basis, on_query = means
        square = mixed(self.basis_basis, self.twice_cross, means).mul_(on_basis).sum(1, True)
        if on_query is None:
            return square
        return square + weighted_sum(on_query, (self.query_query * on_query.unsqueeze(1)).sum(2))


def _centred(vectors: Tensor) -> Tensor:
    return vectors - vectors.mean(-1, keepdim=True)
