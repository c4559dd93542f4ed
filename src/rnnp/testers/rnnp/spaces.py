"""Two ways to measure points against the centres of every query's own clustering.

Arrays here are [episodes, rows, ways, queries]. With the queries last, each step is one matrix
product or one contiguous pass; an axis of length 1 there is shared by all queries.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.episode import Adapter, identity
from rnnp.nets.prototypes import squared_norms

LANES = 16  # A softmax over whole SIMD vectors is twice as fast, so the queries' axis is padded.


class Means(NamedTuple):
    """Each cluster's mean, as weights that sum to 1."""

    on_basis: Tensor  # A row per basis vector.
    on_query: Tensor | None = None  # One row; None if the query takes no part.


class Closeness(NamedTuple):
    """`2 x.c - |c|^2`, which is `|x|^2 - |x - c|^2`, and is affine in the point x."""

    of_basis: Tensor
    of_query: Tensor


class Space:
    """Vectors are held from `origin`, for precision, and in `unit`s of sqrt(temperature)."""

    def __init__(
        self, basis: Tensor, query: Tensor, origin: Tensor, unit: Tensor, adapt: Adapter
    ) -> None:
        self.origin, self.unit, self.adapt = origin, unit, adapt
        self.basis, self.query = (
            torch.addcmul(-origin / unit, x, 1 / unit) for x in (basis, query)
        )
        self.query_norms = squared_norms(self.query)[:, None, None]

    @staticmethod
    def fastest(basis: Tensor, adapt: Adapter) -> type["Space"]:
        _, vectors, dim = basis.shape
        return InnerProducts if adapt is identity and vectors <= dim else ExplicitCentres

    def closeness(self, means: Means) -> Closeness:
        raise NotImplementedError


class InnerProducts(Space):
    """A centre that is a mix of the basis and the query never has to be formed."""

    def __init__(
        self, basis: Tensor, query: Tensor, origin: Tensor, unit: Tensor, adapt: Adapter
    ) -> None:
        super().__init__(basis, query, origin, unit, adapt)
        self.gram = self.basis @ self.basis.mT
        spare = -query.shape[1] % LANES if query.shape[1] > LANES else 0
        self.cross = pad((self.query @ self.basis.mT).mT, (0, spare)).contiguous().unsqueeze(2)
        self.query_norms = pad(self.query_norms, (0, spare))

    def closeness(self, means: Means) -> Closeness:
        on_basis, on_query = means
        basis_dots = (self.gram @ on_basis.flatten(2)).view_as(on_basis)
        query_dots = _weighted_sum(on_basis, self.cross)
        if on_query is None:
            norms = _weighted_sum(on_basis, basis_dots)
        else:
            basis_dots = basis_dots.addcmul_(on_query, self.cross)
            query_dots = query_dots.addcmul_(on_query, self.query_norms)
            norms = _weighted_sum(on_basis, basis_dots).addcmul_(on_query, query_dots)
        return Closeness(torch.add(-norms, basis_dots, alpha=2), 2 * query_dots - norms)


class ExplicitCentres(Space):
    """For an adapter, which needs the centres themselves, or more vectors than dimensions."""

    def closeness(self, means: Means) -> Closeness:
        centres = torch.einsum("ebnq,ebd->eqnd", means.on_basis, self.basis)
        if means.on_query is not None:
            centres = centres.addcmul_(means.on_query.transpose(1, 3), self.query[:, :, None])
        if self.adapt is not identity:
            origin, unit = self.origin.unsqueeze(1), self.unit.unsqueeze(1)
            centres = (self.adapt(torch.addcmul(origin, centres, unit)) - origin) / unit
        norms = squared_norms(centres).mT.unsqueeze(1)
        basis_dots = torch.einsum("ebd,eqnd->ebnq", self.basis, centres)
        query_dots = torch.einsum("eqd,eqnd->enq", self.query, centres).unsqueeze(1)
        return Closeness(torch.add(-norms, basis_dots, alpha=2), 2 * query_dots - norms)


def _weighted_sum(weights: Tensor, rows: Tensor) -> Tensor:
    if weights.shape[-1] == 1 and rows.shape[2] == 1:  # An outer product: one matmul is quicker.
        return (weights.squeeze(3).mT @ rows.squeeze(2)).unsqueeze(1)
    return (weights * rows).sum(1, keepdim=True)
