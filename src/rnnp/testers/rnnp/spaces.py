"""Ways to measure points against the centres of every query's own clustering.

Arrays here are [episodes, rows, ways, columns]. Each query has a column, and the last column has
no query. With the columns last, each step is one matrix product or one contiguous pass; an axis of
length 1 there is shared by all columns.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.episode import Adapter, identity
from rnnp.nets.prototypes import squared_norms
from rnnp.testers.mixture import episodes_in_cache

LANES = 16  # A softmax over whole SIMD vectors is twice as fast, so the columns are padded.


class Means(NamedTuple):
    """Each cluster's mean, as weights that sum to 1."""

    on_basis: Tensor  # A row per basis vector.
    on_query: Tensor | None = None  # One row; None if the query takes no part.


class Closeness(NamedTuple):
    """`2 x.c - |c|^2`, which is `|x|^2 - |x - c|^2`, and is affine in the point x."""

    of_basis: Tensor
    of_query: Tensor


class Frame(NamedTuple):
    """Vectors are held from `origin`, for precision, and in `unit`s of sqrt(temperature)."""

    origin: Tensor  # [episodes, 1, dim]
    unit: Tensor  # [episodes or 1, 1, 1]

    def __call__(self, points: Tensor) -> Tensor:
        return torch.addcmul(-self.origin / self.unit, points, 1 / self.unit)


class Space:
    """Built from a basis, [episodes, vectors, dim], and queries, [episodes, queries, dim]."""

    basis_norms: Tensor  # [episodes, vectors]: the `|x|^2` that `Closeness` leaves out.
    query_norms: Tensor  # [episodes, queries]

    def closeness(self, means: Means) -> Closeness:
        raise NotImplementedError


class Gram(NamedTuple):
    """Inner products of left vectors with right ones, from which those with any mix follow.

    Both sides have a basis and a query. On the right, a query may have several vectors, its parts.
    """

    basis_basis: Tensor  # [episodes, left, right]
    basis_query: Tensor  # [episodes, left, parts, columns]
    query_basis: Tensor  # [episodes, right, 1, columns]
    query_query: Tensor  # [episodes, parts, 1, columns]

    def dots(self, means: Means) -> tuple[Tensor, Tensor]:
        """The products of the left basis and of the left query with mixes of the right vectors."""
        of_query = weighted_sum(means.on_basis, self.query_basis)
        if means.on_query is not None:
            of_query = of_query + weighted_sum(means.on_query, self.query_query)
        return mixed(self.basis_basis, self.basis_query, means), of_query


class InnerProducts(Space):
    """A centre that is a mix of the basis and the query never has to be formed."""

    def __init__(self, basis: Tensor, query: Tensor, frame: Frame) -> None:
        sizes, products, norms = [basis.shape[1], query.shape[1]], [], []
        few = episodes_in_cache(basis, sum(sizes) * basis.shape[2])
        for origin, *both in zip(
            *(x.split(few) for x in (frame.origin, basis, query)), strict=True
        ):
            points = torch.cat(both, 1).sub_(origin)
            products.append(points[:, : sizes[0]] @ points.mT)
            norms.append(squared_norms(points))
        temperature = frame.unit.square()
        among_basis, cross = (torch.cat(products) / temperature).split(sizes, -1)
        self.basis_norms, self.query_norms = (torch.cat(norms) / temperature[:, 0]).split(sizes, -1)
        cross, own = query_columns(cross), self.query_norms[..., None, None]
        self.gram = Gram(among_basis.contiguous(), cross, cross, in_columns(own))

    def closeness(self, means: Means) -> Closeness:
        basis_dots, query_dots = self.gram.dots(means)
        norms = weighted_sum(means.on_basis, basis_dots)
        if means.on_query is not None:
            norms = norms.addcmul_(means.on_query, query_dots)
        return Closeness(torch.add(-norms, basis_dots, alpha=2), 2 * query_dots - norms)


class ExplicitCentres(Space):
    """Forms each centre. It suits any adapter, and is quickest with many vectors of few columns."""

    def __init__(self, basis: Tensor, query: Tensor, frame: Frame, adapt: Adapter) -> None:
        basis, query = frame(basis), frame(query)
        self.basis_norms, self.query_norms = squared_norms(basis), squared_norms(query)
        self.basis, self.query = basis, pad(query, (0, 0, 0, 1))
        self.frame, self.adapt = frame, adapt

    def closeness(self, means: Means) -> Closeness:
        centres = torch.einsum("ebnq,ebd->eqnd", means.on_basis, self.basis)
        if means.on_query is not None:
            centres = centres.addcmul_(means.on_query.transpose(1, 3), self.query[:, :, None])
        if self.adapt is not identity:
            origin, unit = (part.unsqueeze(1) for part in self.frame)
            centres = Frame(origin, unit)(self.adapt(torch.addcmul(origin, centres, unit)))
        norms = squared_norms(centres).mT.unsqueeze(1)
        basis_dots = torch.einsum("ebd,eqnd->ebnq", self.basis, centres)
        query_dots = torch.einsum("eqd,eqnd->enq", self.query, centres).unsqueeze(1)
        return Closeness(torch.add(-norms, basis_dots, alpha=2), 2 * query_dots - norms)


def query_columns(products: Tensor) -> Tensor:
    """Lay [episodes, vectors, queries] out as [episodes, vectors, 1, columns]."""
    return in_columns(products.mT).unsqueeze(2)


def in_columns(values: Tensor) -> Tensor:
    """[episodes, queries, ...] to [episodes, ..., columns], with zeros where there is no query."""
    columns = values.shape[1] + 1
    spare = -columns % LANES if columns > LANES else 0
    return pad(values.movedim(1, -1), (0, 1 + spare)).contiguous()


def mixed(of_basis: Tensor, of_query: Tensor, means: Means) -> Tensor:
    """Mix [episodes, rows, vectors] and [episodes, rows, parts, columns] by the means' weights."""
    on_basis, on_query = means
    mix = (of_basis @ on_basis.flatten(2)).unflatten(2, on_basis.shape[2:])
    if on_query is not None:
        for values, weights in zip(of_query.split(1, 2), on_query.split(1, 1), strict=True):
            mix = mix.addcmul_(values, weights)
    return mix


def weighted_sum(weights: Tensor, rows: Tensor) -> Tensor:
    """Sum `rows` by `weights`, and keep their axis."""
    if weights.shape[-1] == 1 and rows.shape[2] == 1:  # An outer product: one matmul is quicker.
        return (weights.squeeze(3).mT @ rows.squeeze(2)).unsqueeze(1)
    return (weights * rows).sum(1, keepdim=True)
